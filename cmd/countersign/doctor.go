package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/client"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/setup"
	"github.com/countersign-dev/countersign/internal/state"
	"github.com/countersign-dev/countersign/internal/terminal"
	"github.com/countersign-dev/countersign/sandbox"
)

// A finding is the outcome of one of doctor's checks.
type finding struct {
	Check string `json:"check"`
	// Status is ok, warn or fail. Unless it is ok, Detail gives the fix.
	Status string `json:"status"`
	Detail string `json:"detail"`
}

type checkup struct {
	findings []finding
	show     func(finding)
}

func (c *checkup) add(status, check, format string, args ...any) {
	f := finding{check, status, fmt.Sprintf(format, args...)}
	c.findings = append(c.findings, f)
	c.show(f)
}

// passed records a check that holds unless there is an error.
func (c *checkup) passed(check string, err error, detail string) bool {
	if err != nil {
		c.add("fail", check, "%v", err)
	} else {
		c.add("ok", check, "%s", detail)
	}
	return err == nil
}

func (a *app) doctorCommand() *cobra.Command {
	var asJSON *bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Prove that the guard works, and say how to fix what does not",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			site, err := a.site()
			if err != nil {
				return err
			}
			c := &checkup{show: func(f finding) {
				if !*asJSON {
					fmt.Fprintf(cmd.OutOrStdout(), "%-4s  %s: %s\n", f.Status, terminal.Line(f.Check), strings.TrimSpace(terminal.Indent("      ", f.Detail)))
				}
			}}
			ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Minute)
			defer cancel()
			c.examine(ctx, site, config.Find(a.configFlag))
			if *asJSON {
				err = printJSON(cmd.OutOrStdout(), map[string]any{"checks": c.findings})
			}
			if slices.ContainsFunc(c.findings, func(f finding) bool { return f.Status == "fail" }) {
				return exitError{exitFailed, err}
			}
			return err
		},
	}
	asJSON = jsonFlag(cmd)
	return cmd
}

func (c *checkup) examine(ctx context.Context, site setup.Site, file string) {
	cfg, err := config.Load(file)
	if err == nil {
		err = cfg.Locate(nil)
	}
	if err == nil {
		_, err = newConfinement(cfg)
	}
	if file == "" && err == nil {
		c.add("warn", "config", "there is none, so the defaults hold; run `countersign init`")
	} else if !c.passed("config", err, file+" loads") {
		return
	}
	agent, err := client.Connect(ctx, client.Options{Config: cfg, As: state.Harness, Start: true})
	var offered api.Catalog
	if err == nil {
		err = agent.Get(ctx, "/v1/tools", &offered)
	}
	if c.passed("gate", err, fmt.Sprintf("it answers, with %d tools", len(offered.Tools))) {
		c.servers(ctx, cfg, offered)
	}
	for _, host := range site.Hosts() {
		c.passed("hook "+string(host), site.CheckHook(ctx, host), "installed; it passes a harmless command and denies reading a key")
	}
	if plan, err := site.Plan(); err == nil {
		c.coverage(plan)
	}

	protections, err := sandbox.Probe(ctx)
	var names []string
	for _, p := range protections {
		names = append(names, p.Name)
	}
	if errors.Is(err, sandbox.ErrUnavailable) && !cfg.Hooks.Sandbox {
		c.add("warn", "sandbox", "%v", err)
	} else {
		c.passed("sandbox", err, "it confines: "+strings.Join(names, ", "))
	}
}

// servers reports on each MCP server. An agent sees only their tools; an approver also sees why one is down.
func (c *checkup) servers(ctx context.Context, cfg *config.Config, offered api.Catalog) {
	var catalog api.Catalog
	if console, err := client.Connect(ctx, client.Options{Config: cfg, As: state.Approver}); err != nil || console.Get(ctx, "/v1/tools", &catalog) != nil {
		catalog = offered
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Servers)) {
		count := 0
		var err error
		for _, tool := range catalog.Tools {
			switch {
			case tool.Server != name:
			case tool.Fault != "":
				err = fmt.Errorf("its tool %s is disabled: %s", tool.Name, tool.Fault)
			case tool.Change != "":
				err = fmt.Errorf("its tool %s has changed; review it with `countersign tools`", tool.Name)
			default:
				count++
			}
		}
		if i := slices.IndexFunc(catalog.Servers, func(s api.ServerHealth) bool { return s.Name == name }); i >= 0 && catalog.Servers[i].State != "up" {
			s := catalog.Servers[i]
			err = fmt.Errorf("it is %s; correct servers.%s in the config, or start it\n%s", s.State, name, strings.TrimSpace(s.Error+"\n"+s.Stderr))
		} else if i < 0 && count == 0 && err == nil {
			err = fmt.Errorf("it offers no tools; correct servers.%s in the config, or start it", name)
		}
		c.passed("server "+name, err, fmt.Sprintf("it answers, with %d tools", count))
	}
}

// coverage reports what the agents can still reach without the gate.
func (c *checkup) coverage(plan *setup.Plan) {
	for _, err := range plan.Unread {
		c.add("warn", "settings", "%v", err)
	}
	for _, note := range plan.Unrouted {
		c.add("warn", "routing", "%s", note)
	}
}
