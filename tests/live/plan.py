"""Which live tests CI runs, and which worker runs them when."""

import pytest

# Workers take the groups in this order. Those with sandboxes of their own come first, then those
# that share the plain stack, then those that change it: so a worker deploys as seldom as it can.
ORDER = (
    "federation",
    "aws",
    "aws-stacks",
    "aws-zones",
    "test_adoption",
    "test_update_to_gate",
    "kubelet",
    "test_kueue",
    "busy",
    "schedulers",
    "pytorch",
    "test_gangs_start",
    "test_quotas",
    "test_plain_jobs",
    "test_guard_operation",
    "test_tenants",
    "test_why",
    "recovery",
    "test_rehearse",
    "sharing",
    "evictions",
    "deadlines",
    "test_guest",
    "neighbours",
    "test_pulumi",
    "test_never_evicts",
    "test_safe_change",
    "data",
    "test_node_lives",
    "test_reality",
    "test_training_pools",
    "test_guard_for_yunikorn",
    "test_demo",
    "test_lifecycle",
    ...,  # Any other.
)
# These never wait. In a row they take about one processor, and leave the other to the sandboxes.
BUSY = ("test_provider", "test_policy_pack", "test_programs", "test_states", "test_checkers")

# A run with a safeguard off shows that its test can fail. CI has time only for these.
UNGUARDED_IN_CI = (
    "test_gang_starts_from_zero_nodes",
    "test_gang_starts_from_warm_nodes[safeguard-off-1",
    "test_waiting_gang_buys_no_node_and_starts_when_quota_frees",
    "test_reserved_pool_comes_back_reserved_after_an_image_change[safeguard-off-queued",
)
# Nor has it time for these. Most run Pulumi several times, or start a sandbox of their own.
SLOW = (
    # AWS
    "test_a_killed_plugin_leaves_no_terraform_provider",
    "test_only_an_update_that_asks_for_it_replaces_the_network",
    "test_provider_refuses_a_wrong_value_and_a_wrong_key",
    "test_resources_are_created_changed_and_destroyed",
    "test_what_a_failed_create_leaves_is_destroyed",
    # The local AWS
    "test_change_that_would_replace_the_cluster_is_refused[cidr",
    "test_change_that_would_replace_the_cluster_is_refused[zones",
    "test_controllers_ids_and_another_stack_are_made_first",
    "test_demo_builds_prod_and_destroys_it",
    "test_deployer_is_let_in_by_the_stacks_own_access_entry",
    "test_doctor_refuses_the_subnets_and_group_of_a_clusters_control_plane",
    "test_ec2_refuses_part_of_a_gang_in_a_rehearsal",
    "test_fault_is_named_before_anything_is_made[creator",
    "test_fault_is_named_before_anything_is_made[reservation",
    "test_gang_that_no_zone_has_waits_with_no_node_and_tries_again",
    "test_idle_nodes_of_another_zone_make_room_within_max_nodes",
    "test_job_keeps_off_a_block_that_ends_before_its_limit",
    "test_job_waits_for_next_weeks_block_and_why_names_it",
    "test_platform_of_another_language_asks_the_account_too",
    "test_pool_buys_on_demand_beyond_its_reservation",
    "test_prod_of_the_last_release_updates_under_a_running_gang",
    "test_rehearsal_command_runs_prods_jobs",
    "test_reserved_pool_comes_back_reserved_after_an_image_change[safeguard-on-late",
    "test_sandbox_command_deploys_a_stack_and_reaches_only_loopback",
    "test_second_preview_with_tags_and_a_mirror_shows_no_change",
    "test_stack_lives_its_whole_life[prod",
    "test_stack_lives_its_whole_life[staging",
    "test_system_nodes_have_room_for_a_rolling_upgrade_of_volcano",
    "test_two_gangs_with_nodes_for_only_one_end_with_one_running_whole",
    "test_up_fails_on_a_reservation_that_is_no_longer_active",
    "test_up_says_why_a_node_class_is_not_ready",
    "test_zones_change_under_a_running_gang",
    # Pulumi programs and the policy pack
    "test_a_yaml_program_builds_components_through_the_plugin",
    "test_components_one_by_one_run_a_gang",
    "test_gang_job_runs_again_only_when_its_program_changes",
    "test_levels_waivers_and_their_validation",
    "test_our_own_platform_passes_the_strict_pack",
    "test_up_fails_on_a_node_class_that_matches_no_subnet",
    "test_yaml_files_charts_and_releases",
    # Ownership
    "test_a_namespace_is_adopted_only_if_it_is_free",
    "test_a_provider_whose_cluster_cannot_be_asked_gets_a_warning",
    "test_a_renamed_stack_keeps_its_objects_and_one_handed_over_is_lost",
    "test_another_stack_is_refused[lone",
    "test_another_stack_is_refused[own",
    "test_another_stack_would_take_the_objects_with_no_precondition",
    "test_the_last_releases_objects_are_marked_in_place_and_its_crds_kept",
    "test_what_the_last_release_left_behind_is_taken_back",
    # Changes to a platform
    "test_a_removed_team_keeps_its_namespace_unless_it_says_otherwise",
    "test_described_instance_type_launches",
    "test_doctor_finds_the_deployed_platform_well_and_sees_the_guard_go",
    "test_forced_destroy_leaves_jobs_and_no_node_and_an_interrupted_up_converges",
    "test_gang_starts_once_pulumi_up_raises_the_limit",
    "test_gang_with_efa_hugepages_and_volumes_starts_from_zero",
    "test_lowering_a_quota_and_a_limit_evicts_nothing",
    "test_unreachable_guard_admits_pods_and_fails_up",
    "test_up_fails_until_the_clusters_own_plugin_tolerates_the_pools",
    "test_volcano_holds_the_quotas_with_the_reconciler_off_and_on_again",
    # Nodes and queues
    "test_cpu_pods_run_on_the_teams_pools_within_its_quota[research",
    "test_applying_a_file_again_changes_nothing[client-side",
    "test_without_the_guard_a_plain_job_is_refused",
    "test_a_backlog_gives_the_operator_no_work_while_another_teams_gang_starts",
    "test_a_node_that_fails_its_status_check_is_replaced_under_its_gang",
    "test_a_node_that_is_due_for_maintenance_waits_for_its_gang",
    "test_gang_is_evicted_with_the_safeguards_off",
    "test_gang_starts_from_warm_nodes[safeguard-on-2",
    "test_gangs_run_again_after_losing_a_node",
    "test_no_spare_is_bought_for_a_node_that_falls_sick_before_it_is_initialised",
    "test_policies_start_a_gang_from_warm_nodes_with_no_webhook",
    "test_tenants_that_come_together_get_nodes_of_their_own[4",
    # Ray
    "test_job_takes_all_gpus_and_the_next_waits_for_it[SidecarMode",
    "test_with_the_safeguards_off_a_job_keeps_its_nodes_and_the_next_buys_more",
    "test_without_room_for_helpers_a_job_on_all_gpus_never_starts",
    # Changes to a federation
    "test_a_member_of_another_federation_is_refused",
    "test_a_member_is_removed_only_when_asked_for_outright",
    "test_a_removed_teams_job_stays_until_it_is_deleted",
    "test_an_existing_karmada_keeps_its_own_and_takes_a_member_by_kubeconfig",
    "test_failover_moves_only_a_job_that_never_started",
    "test_no_second_copy_starts_until_the_first_is_known_to_be_gone",
    # Real frameworks
    "test_data_loader_has_the_shared_memory_that_it_needs",
    "test_ranks_that_prepare_joins_train_together",
    "test_shipped_jobs_train_to_the_same_weights",
    "test_example_tf_job_trains_on_its_parameter_server",
    "test_ranks_that_start_by_ssh_get_the_teams_credentials",
    "test_mpirun_starts_ranks",
    "test_tf_config_forms_a_real_cluster",
    # The sandbox
    "test_command_runs_the_teams_jobs_on_the_twin_of_an_aws_stack",
    "test_gang_that_restarts_only_its_crashed_rank_breaks_the_promise",
    "test_interrupted_pulumi_up_leaves_no_plugin",
    "test_mpi_and_xgboost_restart_whole_after_a_lost_node_and_a_crashed_rank",
    "test_up_status_down_and_open_ports[host]",
)


def is_slow(name):
    is_unguarded = "safeguard-off" in name and not name.startswith(UNGUARDED_IN_CI)
    return is_unguarded or name.startswith(SLOW)


def group_of(item):
    """The one that it names; else its file, or its folder of files that share a stack."""
    if named := item.get_closest_marker("group"):
        return named.args[0]
    together = item.path.parent if item.path.parent.match("live/*") else item.path
    return "busy" if together.stem in BUSY else together.stem


def arrange(items):
    """A worker takes whole groups, Volcano's first, so that it deploys less often."""
    places = {}
    for item in filter(lambda item: item.get_closest_marker("live"), items):
        if is_slow(item.name):
            item.add_marker(pytest.mark.slow)
        group = group_of(item)
        scheduler = item.callspec.params.get("scheduler") if hasattr(item, "callspec") else None
        later = "" if scheduler in (None, "volcano") else f"-{scheduler}"
        item.add_marker(pytest.mark.xdist_group(group + later))
        places[item] = (later, ORDER.index(group if group in ORDER else ...), group)
    items.sort(key=lambda item: places.get(item, ()))
