package hook

import (
	"encoding/json"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
)

// Call returns the call that the gate would judge if host were about to use a tool in the project folder dir.
func Call(cfg *config.Config, host Host, tool string, input json.RawMessage, dir string) countersign.Call {
	e := Event{Host: host, Moment: Before, Tool: tool, Input: input, Dir: dir}
	e.nameServer(nil)
	return e.call(cfg, "")
}

// Knows reports whether a name is that of a host's own tool, or of an MCP tool as hosts name them.
func Knows(cfg *config.Config, tool string) bool {
	e := Event{Tool: tool}
	e.nameServer(nil)
	key, configured := config.Server{Tools: cfg.Hooks.Tools}.Entry(tool)
	return configured && key != "*" || classOf(tool) != unclassed || e.ServerTool != ""
}
