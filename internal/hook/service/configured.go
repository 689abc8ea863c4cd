package service

import (
	"cmp"
	"maps"
	"slices"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
)

// call returns the event as a call to a tool that its host runs, with what the config says of that tool.
func (e event) call(cfg *config.Config, run string) countersign.Call {
	tool, arguments := e.describe()
	call := countersign.Call{
		Run: run, Server: cmp.Or(e.Server, string(e.Host)), Tool: e.Tool, Arguments: arguments, Hosted: &tool,
		Hold: min(cfg.Approvals.Hold, hook.MaxHold), HostAsks: e.Asks() && cfg.Hooks.Ask != "console",
	}
	own := config.Server{Tools: cfg.Hooks.Tools}
	var settings config.Tool
	if name, server, ok := e.configuredServer(cfg); ok {
		// The host reaches it directly, and the same settings and rules hold as through the gate.
		key, _ := server.Entry(e.ServerTool)
		settings, call.Server, call.Tool = server.Tools[key], name, server.Prefix+e.ServerTool
	} else if key, ok := own.Entry(e.Tool); ok {
		settings = own.Tools[key]
	}
	tool.Risk, tool.Shell = cmp.Or(countersign.Risk(settings.Risk), tool.Risk), cmp.Or(settings.Shell, tool.Shell)
	if settings.Output != "" {
		tool.Trusted = settings.Output == "trusted"
	}
	tool.TrustedWhen, tool.Private, tool.Callers, tool.GivenIDs, tool.Price = settings.TrustedWhen, settings.Private, settings.Callers, settings.GivenIDs, settings.Price
	tool.Destinations, tool.Paths = append(tool.Destinations, settings.Destinations...), append(tool.Paths, settings.Paths...)
	if e.ServerTool != "" {
		// Its server may match keys in any letter case, so those that collide are refused.
		tool.InputSchema = []byte(config.AnyObject)
	}
	// These guards need the gate to make the call itself.
	if settings.Bind != nil || settings.Owner != nil {
		tool.Risk, call.HostAsks = countersign.External, false
	}
	return call
}

// configuredServer finds the event's MCP server in the config. Cursor names only the tool.
func (e event) configuredServer(cfg *config.Config) (string, config.Server, bool) {
	if server, ok := cfg.Servers[e.Server]; ok || e.Server != "" || e.ServerTool == "" {
		return e.Server, server, ok
	}
	names := slices.DeleteFunc(slices.Collect(maps.Keys(cfg.Servers)), func(name string) bool {
		_, listed := cfg.Servers[name].Tools[e.ServerTool]
		return !listed
	})
	if len(names) != 1 {
		return "", config.Server{}, false
	}
	return names[0], cfg.Servers[names[0]], true
}
