# Runs ropewalk's hook, unless `ropewalk install` has registered it too. Never fails.
if [ -n "$PLUGIN_ROOT" ] && [ "$PLUGIN_ROOT" = "$CLAUDE_PLUGIN_ROOT" ]; then
  client=codex settings=${CODEX_HOME:-$HOME/.codex}/hooks.json
else
  client=claude-code settings=${CLAUDE_CONFIG_DIR:-$HOME/.claude}/settings.json
fi
grep -qsF -e "P -m ropewalk hook $client" "$settings" || ropewalk hook "$client" 2>/dev/null
exit 0
