package service

import (
	"encoding/json"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
)

// Call returns the call that the gate would judge if host were about to use a tool in the project folder dir.
func Call(cfg *config.Config, host hook.Host, tool string, input json.RawMessage, dir string) countersign.Call {
	e := event{hook.Event{Host: host, Moment: hook.Before, Tool: tool, Input: input, Dir: dir}}
	e.Server, e.ServerTool = hook.SplitTool(tool)
	return e.call(cfg, "")
}

// Knows reports whether a name is that of a host's own tool, or of an MCP tool as hosts name them.
func Knows(cfg *config.Config, tool string) bool {
	_, serverTool := hook.SplitTool(tool)
	key, configured := config.Server{Tools: cfg.Hooks.Tools}.Entry(tool)
	return configured && key != "*" || classOf(tool) != unclassed || serverTool != ""
}
