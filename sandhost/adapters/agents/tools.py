"""Each agent's own tools, by name, with ACP's kind for them. Standard library only, as the dialects need this.

A tool that is not listed, such as an MCP tool, is `other`. The tools that touch no file and run nothing are listed as
`other` all the same, so that a test can tell when a client has gained one. `views.effects` refines some by their input.
"""

from sandhost.views.vocabulary import by_word

CLINE = by_word(
    execute="execute_command run_commands",
    read="read_file read_files",
    edit="write_to_file replace_in_file apply_patch editor new_rule",
    search="search_files list_files list_code_definition_names search_codebase",
    fetch="web_fetch web_search browser_action fetch_web_content",
    other="""use_mcp_tool access_mcp_resource ask_question ask_followup_question attempt_completion new_task skills
        submit_and_exit switch_to_act_mode spawn_agent ux_verifier report_ux_verification team_attach_outcome_fragment
        team_await_runs team_broadcast team_cancel_run team_cleanup team_create_outcome team_finalize_outcome
        team_list_outcomes team_list_runs team_mission_log team_read_mailbox team_review_outcome_fragment team_run_task
        team_send_message team_shutdown_teammate team_spawn_teammate team_status team_task""",
)

CLAUDE = by_word(
    execute="Bash Monitor PowerShell",
    read="Read",
    edit="Write Edit MultiEdit NotebookEdit",
    search="Grep Glob LS",
    fetch="WebFetch WebSearch",
    # The first five are judged by the local paths that they name. A workflow's agents make calls of their own.
    other="""Artifact Projects EnterWorktree ExitWorktree Workflow Agent AskUserQuestion CronCreate CronDelete CronList
        DeferredToolPlaceholder EnterPlanMode ExitPlanMode ListAgents ListMcpResourcesTool OfferChromeSetup ProposeGoal
        ProposeSkills PushNotification ReadMcpResourceDirTool ReadMcpResourceTool ReadNotifications RefreshMcpTools
        RemoteTrigger ReportFindings ScheduleWakeup SendMessage ShowOnboardingRolePicker Skill TaskCreate TaskGet
        TaskList TaskStop TaskUpdate TodoWrite ToolSearch""",
)

# Its hooks call `exec_command` by Claude's name. What a script in `exec` does arrives as calls of the other tools.
CODEX = by_word(
    execute="Bash exec_command write_stdin",
    read="view_image",
    edit="apply_patch multi_env_copy_file",
    other="""exec wait close_agent followup_task interrupt_agent list_agent_models list_agents resume_agent send_input
        send_message spawn_agent wait_agent create_goal get_goal update_goal update_plan get_context_remaining
        list_mcp_resource_templates list_mcp_resources read_mcp_resource request_permissions request_plugin_install
        request_user_input tool_search sleep""",
)

GEMINI = by_word(
    execute="run_shell_command",
    read="read_file read_many_files",
    edit="write_file replace",
    search="grep_search search_file_content glob list_directory",
    fetch="web_fetch google_web_search",
    other="""activate_skill ask_user complete_task enter_plan_mode exit_plan_mode get_internal_docs invoke_agent
        list_background_processes list_mcp_resources read_background_output read_mcp_resource take_snapshot
        tracker_add_dependency tracker_create_task tracker_get_task tracker_list_tasks tracker_update_task
        tracker_visualize update_topic write_todos""",
)

_COPILOT_OWN = by_word(
    execute="bash powershell write_bash write_powershell",
    read="view",
    edit="create edit apply_patch str_replace_editor",
    search="grep rg glob",
    fetch="web_fetch web_search",
    # The two SQL tools reach only Copilot's own records of its sessions.
    other="""ask_user fetch_copilot_cli_documentation list_agents list_bash list_powershell read_agent read_bash
        read_powershell session_store_sql skill sql stop_bash stop_powershell task task_complete write_agent""",
)
# Under Claude's event names it renames these.
COPILOT_ALIASES = by_word(
    Bash="bash",
    Read="view",
    Write="create",
    Edit="edit apply_patch str_replace_editor",
    Grep="grep rg",
    Glob="glob",
    WebFetch="web_fetch",
    WebSearch="web_search",
    Agent="task",
    AskUserQuestion="ask_user",
)
COPILOT = _COPILOT_OWN | CLAUDE

CURSOR = by_word(
    execute="Shell",
    read="Read",
    edit="Write Edit StrReplace ApplyPatch EditNotebook",
    delete="Delete",
    search="Grep Glob",
    fetch="WebFetch WebSearch",
    other="Task",
)

# What a script in `execute` does arrives as calls of MCP tools.
OPENCODE = by_word(
    execute="bash",
    read="read",
    edit="write edit apply_patch",
    search="grep glob",
    fetch="webfetch websearch",
    other="""execute invalid list_mcp_resource_templates list_mcp_resources lsp plan_exit question read_mcp_resource
        skill task todowrite""",
)

# A call through `tool_call`, or from a script in `exec`, arrives under the name of the tool that it reaches.
QWEN = by_word(
    execute="run_shell_command monitor",
    read="read_file zoom_image display_image",
    edit="write_file edit notebook_edit",
    search="grep_search glob list_directory",
    fetch="web_fetch web_search",
    # The first four and the media tools are judged by the local paths that they name.
    other="""artifact lsp enter_worktree exit_worktree agent ask_user_question create_sub_session cron_create
        cron_delete cron_list enter_plan_mode exec exit_plan_mode get_goal image_gen list_agents loop_wakeup
        propose_goal read_mcp_resource record_artifact record_source report_findings request_shutdown save_memory
        send_message skill structured_output task_create task_list task_stop task_update team_create team_delete
        team_plan_approval todo_write tool_call tool_search update_goal workflow omni_caption_audio omni_caption_image
        omni_clip_audio omni_clip_image omni_clip_video omni_convert_image omni_downsample_audio omni_downsample_image
        omni_downscale_video omni_extract_audio omni_extract_keyframes omni_ocr_image omni_recall_media_memory
        omni_transcribe_audio omni_understand_video_segments""",
)

PI = by_word(execute="bash", read="read", edit="write edit", search="grep find ls")
