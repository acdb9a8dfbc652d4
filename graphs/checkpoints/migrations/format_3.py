"""From format 3, which lists the episodes that have ended since the latest row of metrics, to format 4."""

from graphs.checkpoints.migrations.node_editor import Json, NodeEditor


def migrate_state(content: Json) -> Json:
    """Return the contents of own.json or training.json in format 4."""
    if "trainer" not in content:
        return content
    state = content["trainer"]["state"]
    editor = NodeEditor(state["nodes"])
    trainer_state = editor.get_dict(state["values"]["trainer_state"])
    if trainer_state["collector"] is None:
        return content

    collector = editor.get_dict(trainer_state["collector"])
    num_envs = len(editor.get_node(collector["episode_returns"])["items"])
    episodes = [editor.get_node(item)["items"] for item in editor.get_node(collector.pop("finished_episodes"))["items"]]
    totals = {
        "count": len(episodes),
        "return": sum(total_reward for total_reward, _, _ in episodes),
        "step_span": num_envs * sum(length for _, length, _ in episodes),
        "success": sum(success or 0.0 for _, _, success in episodes),
        "success_count": sum(success is not None for _, _, success in episodes),
        "discarded": collector.pop("discarded_steps"),
    }
    loop_inputs = editor.get_dict(collector["vector_env"])
    collector["vector_env"] = editor.add_dict({name: loop_inputs[name] for name in ("obs", "info", "first")})
    trainer_state["collector"] = editor.add_dict(collector | {"episode_totals": editor.add_dict(totals)})
    state = state | {"values": {"trainer_state": editor.add_dict(trainer_state)}, "nodes": editor.nodes}
    return content | {"trainer": content["trainer"] | {"state": state}}
