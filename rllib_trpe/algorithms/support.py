"""Which of `AlgorithmConfig`'s attributes this package's algorithms honor.

Any attribute that is not in `SUPPORTED` must keep its default, so one that a new Ray adds is
rejected until it is classified here.
"""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_trpe.errors import UnsupportedSettingError


def _split(names: str) -> list[str]:
    return names.split()


def _explain(hint: str, names: str) -> dict[str, str]:
    return dict.fromkeys(_split(names), hint)


RUNNER_SETTINGS = _split("""
    env env_config seed explore env_runner_cls num_envs_per_env_runner disable_env_checking
    num_cpus_per_env_runner custom_resources_per_env_runner create_env_on_local_worker
    validate_env_runners_after_construction max_requests_in_flight_per_env_runner
    restart_failed_env_runners ignore_env_runner_failures max_num_env_runner_restarts
    delay_between_env_runner_restarts_s env_runner_health_probe_timeout_s
    callbacks_class callbacks_on_environment_created callbacks_on_episode_created
    callbacks_on_episode_start callbacks_on_episode_step callbacks_on_episode_end
    callbacks_on_sample_end
""")
"""These also take effect under `evaluation_config`."""

SUPPORTED = {
    *RUNNER_SETTINGS,
    *_split("""
    num_env_runners sample_timeout_s env_runner_restore_timeout_s
    num_consecutive_env_runner_failures_tolerance
    placement_strategy num_cpus_for_main_process custom_resources_for_main_process
    num_cpus_per_learner num_gpus_per_learner local_gpu_idx
    gamma lr _learner_class learner_config_dict _model_config _rl_module_spec
    policies policy_mapping_fn policies_to_train algorithm_config_overrides_per_module
    callbacks_on_algorithm_init callbacks_on_train_result callbacks_on_checkpoint_loaded
    callbacks_on_evaluate_start callbacks_on_evaluate_end callbacks_on_env_runners_recreated
    evaluation_interval evaluation_duration evaluation_duration_unit evaluation_config
    evaluation_num_env_runners evaluation_parallel_to_training evaluation_sample_timeout_s
    evaluation_auto_duration_min_env_steps_per_sample
    evaluation_auto_duration_max_env_steps_per_sample evaluation_unhealthy_workers_timeout_s
    evaluation_error_after_n_consecutive_skips custom_evaluation_function
    min_time_s_per_iteration min_sample_timesteps_per_iteration min_train_timesteps_per_iteration
    stats_cls_lookup log_level log_sys_usage
    """),
    # RLlib's own bookkeeping.
    *_split("""
    algo_class in_evaluation simple_optimizer _is_frozen _is_atari _per_module_overrides
    _prior_exploration_config _validate_config
    """),
}

OLD_API_STACK = {
    **_explain(
        "",
        """
        eager_tracing eager_max_retraces tf_session_args local_tf_session_args _fake_gpus
        enable_tf1_exec_eagerly extra_python_environs_for_driver extra_python_environs_for_worker
        render_env compress_observations remote_worker_envs remote_env_batch_wait_ms
        sample_collector preprocessor_pref update_worker_filter_stats use_worker_filter_stats
        sampler_perf_stats_ema_coef optimizer exploration_config policy_map_capacity
        policy_states_are_swappable observation_fn sync_filters_on_rollout_workers_timeout_s
        keep_per_episode_custom_metrics metrics_episode_collection_timeout_s fake_sampler
        export_native_model_files checkpoint_trainable_policies_only
        _tf_policy_handles_more_than_one_loss _disable_preprocessor_api _disable_action_flattening
        _disable_initialize_loss_from_dummy_batch
        """,
    ),
    "model": "Describe the network in 'model_config'.",
    "num_gpus": "Use 'num_gpus_per_learner'.",
    "observation_filter": "Normalize observations in a wrapper of the environment.",
    "action_mask_key": "A mask is read under 'action_mask'.",
}
"""Only RLlib's old API stack reads these. Each has a hint, which may be empty."""

TEAM_POLICY_CONFLICTS = {
    **_explain(
        "The policies encode observations and scale actions themselves: wrap the environment.",
        """
        _env_to_module_connector _module_to_env_connector normalize_actions
        add_default_connectors_to_env_to_module_pipeline
        add_default_connectors_to_module_to_env_pipeline
        """,
    ),
    **_explain("The spaces are the environment's.", "observation_space action_space"),
}
"""These do not work with this package's policies under any algorithm."""

UNSUPPORTED = {
    **{
        name: f"Only RLlib's old API stack reads it. {hint}".strip()
        for name, hint in OLD_API_STACK.items()
    },
    **TEAM_POLICY_CONFLICTS,
    **_explain(
        "The batch is 'episodes_per_epoch' whole episodes.",
        """
        train_batch_size _train_batch_size_per_learner minibatch_size num_epochs
        shuffle_batch_per_epoch rollout_fragment_length batch_mode episode_lookback_horizon
        episodes_to_numpy evaluation_force_reset_envs_before_iteration never_skip_update
        """,
    ),
    **_explain(
        "The trust region, 'max_kl', bounds each update.",
        """
        grad_clip grad_clip_by log_gradients torch_skip_nan_gradients _torch_grad_scaler_class
        """,
    ),
    **_explain(
        "The trust region needs the whole batch in one learner, in the main process.",
        """
        num_learners custom_resources_per_learner num_aggregator_actors_per_learner
        max_requests_in_flight_per_aggregator_actor max_requests_in_flight_per_learner
        torch_ddp_kwargs
        """,
    ),
    **_explain(
        "There are no connectors: wrap the environment instead.",
        """
        _learner_connector add_default_connectors_to_learner_pipeline clip_rewards clip_actions
        merge_env_runner_states broadcast_env_runner_states use_env_runner_state_server
        env_runner_state_server_max_concurrency _dont_auto_sync_env_runner_states
        """,
    ),
    **_explain(
        "The networks are not compiled.",
        """
        torch_compile_learner torch_compile_learner_what_to_compile
        torch_compile_learner_dynamo_backend torch_compile_learner_dynamo_mode torch_compile_worker
        torch_compile_worker_dynamo_backend torch_compile_worker_dynamo_mode
        """,
    ),
    **_explain(
        "Offline data is not supported.",
        """
        _is_online input_ offline_data_class input_read_method input_read_method_kwargs
        input_read_schema input_read_episodes input_read_sample_batches input_read_batch_size
        input_filesystem input_filesystem_kwargs input_compress_columns input_spaces_jsonable
        materialize_data materialize_mapped_data map_batches_kwargs iter_batches_kwargs
        ignore_final_observation prelearner_class prelearner_buffer_class prelearner_buffer_kwargs
        prelearner_module_synch_period prelearner_use_recorded_module_states
        dataset_num_iters_per_learner input_config actions_in_input_normalized postprocess_inputs
        shuffle_buffer_size output output_config output_compress_columns output_max_file_size
        output_max_rows_per_file output_write_remaining_data output_write_method
        output_write_method_kwargs output_filesystem output_filesystem_kwargs output_write_episodes
        offline_sampling off_policy_estimation_methods ope_split_batch_by_episode
        offline_evaluation_interval num_offline_eval_runners offline_evaluation_type
        offline_eval_runner_class offline_loss_for_module_fn offline_evaluation_duration
        offline_evaluation_parallel_to_training offline_evaluation_timeout_s
        num_cpus_per_offline_eval_runner num_gpus_per_offline_eval_runner
        custom_resources_per_offline_eval_runner restart_failed_offline_eval_runners
        ignore_offline_eval_runner_failures max_num_offline_eval_runner_restarts
        offline_eval_runner_restore_timeout_s max_requests_in_flight_per_offline_eval_runner
        validate_offline_eval_runners_after_construction offline_eval_runner_health_probe_timeout_s
        offline_eval_rl_module_inference_only broadcast_offline_eval_runner_states
        offline_eval_batch_size_per_runner dataset_num_iters_per_eval_runner
        callbacks_on_offline_eval_runners_recreated callbacks_on_evaluate_offline_start
        callbacks_on_evaluate_offline_end
        """,
    ),
    **_explain(
        "Only RLlib's new API stack is supported.",
        "enable_rl_module_and_learner enable_env_runner_and_connector_v2",
    ),
    **_explain(
        "RLlib has dropped it.",
        """
        env_task_fn enable_connectors monitor evaluation_num_episodes metrics_smoothing_episodes
        timesteps_per_iteration min_iter_time_s collect_metrics_timeout min_time_s_per_reporting
        min_train_timesteps_per_reporting min_sample_timesteps_per_reporting input_evaluation
        policy_map_cache worker_cls synchronize_filters enable_async_evaluation
        custom_async_evaluation_function _enable_rl_module_api auto_wrap_old_gym_envs
        always_attach_evaluation_results buffer_size prioritized_replay learning_starts
        replay_batch_size replay_sequence_length replay_mode prioritized_replay_alpha
        prioritized_replay_beta prioritized_replay_eps _disable_execution_plan_api
        """,
    ),
    "num_gpus_per_env_runner": "Use 'num_gpus_per_learner'.",
    "framework_str": "Only torch is supported.",
    "create_local_env_runner": "The local runner stands in for remote ones that fail.",
    "count_steps_by": "Steps are counted as env steps.",
    "gym_env_vectorize_mode": "For environments in other processes, set 'num_env_runners'.",
    "restart_failed_sub_environments": "An exception in the environment stops the run.",
    "metrics_num_episodes_for_smoothing": "A result is the mean over its own iteration.",
    "_torch_lr_scheduler_classes": "Give 'lr' a schedule.",
    "_use_msgpack_checkpoints": "Checkpoints keep RLlib's default format.",
}
"""Each with the alternative or the reason."""

_MAX_VALUE_LENGTH = 80
# These values describe what the algorithms do anyway.
_EQUIVALENT_VALUES = {
    "batch_mode": "complete_episodes",
    "rollout_fragment_length": "auto",
    "clip_actions": True,
    "clip_rewards": False,
}


def list_unsupported(config: AlgorithmConfig) -> list[str]:
    """Return the attributes of one of this package's configs that are set and would be ignored."""
    defaults, rllib_defaults = vars(type(config)()), vars(AlgorithmConfig())
    return [
        name
        for name, value in vars(config).items()
        if name in rllib_defaults
        and name not in SUPPORTED
        and not is_same_value(value, defaults[name])
        and not is_same_value(value, _EQUIVALENT_VALUES.get(name, defaults[name]))
    ]


def make_unsupported_error(algorithm_name: str, name: str, value: Any) -> UnsupportedSettingError:
    """Return the error for the attribute `name`, under the name that users set it by."""
    setting = name.strip("_").removesuffix("_str")
    message = f"{algorithm_name} does not use {setting!r}, which is {format_setting(value)}."
    return UnsupportedSettingError(f"{message} {UNSUPPORTED.get(name, '')}".strip(), setting)


def format_setting(value: Any) -> str:
    """Return `value` for a one-line message."""
    return textwrap.shorten(repr(value), _MAX_VALUE_LENGTH, placeholder=" ...")


def validate_overrides(
    config: AlgorithmConfig, overrides: Mapping[str, Any], supported: list[str], *key_path: str
) -> None:
    """Reject the `overrides` under `key_path` that change a setting not in `supported`."""
    for key, value in overrides.items():
        name = get_attribute_name(config, key)
        if name not in supported and not is_same_value(value, vars(config).get(name, ...)):
            public_names = [name for name in supported if not name.startswith("callbacks_")]
            raise UnsupportedSettingError(
                f"{key!r} has no effect under {key_path[0]}, where it is "
                f"{format_setting(value)}. Only {', '.join(public_names)} have.",
                *key_path,
                key,
            )


STORED_AS = {
    name: f"_{name}"
    for name in _split("""
    model_config rl_module_spec train_batch_size_per_learner learner_class env_to_module_connector
    module_to_env_connector learner_connector
    """)
}


def get_attribute_name(config: AlgorithmConfig, key: str) -> str:
    """Return the attribute that holds the setting `key`."""
    return STORED_AS.get(key) or config._translate_special_keys(key, warn_deprecated=False)


def is_same_value(first: Any, second: Any) -> bool:
    """Compare as `==` does, but without regard to whether a sequence is a list or a tuple."""
    if isinstance(first, list | tuple | np.ndarray) and isinstance(
        second, list | tuple | np.ndarray
    ):
        return len(first) == len(second) and all(
            is_same_value(*pair) for pair in zip(first, second, strict=True)
        )
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return False
    return bool(first == second)
