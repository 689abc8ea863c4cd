package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/server"
	"github.com/countersign-dev/countersign/internal/state"
	"github.com/countersign-dev/countersign/internal/terminal"
)

func (a *app) serveCommand() *cobra.Command {
	var background bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gate",
		Long: "Run the gate: MCP and the agent API on one listener, the console on another.\n" +
			"It needs no config. One is reloaded when it changes. Ctrl-C lets running calls finish.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, here := a.configFile()
			if background {
				file = a.configFlag // the client that starts us has chosen
			}
			cfg, err := config.Load(file)
			if err != nil {
				return err
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			s, err := server.Start(ctx, server.Options{Config: cfg, Version: version(), Log: server.NewLogger(os.Stderr, cfg.Log)})
			if err != nil {
				return err
			}
			if !background {
				notice, err := s.SignInNotice(ctx)
				if err != nil {
					return errors.Join(err, s.Close(ctx))
				}
				s.Notices = append(s.Notices, notice)
				if shared, _ := state.Default(); here && shared == cfg.StateDir() {
					s.Notices = append(s.Notices, "This folder's countersign.yaml is in force in your own state folder. Until this server ends, hooks\n"+
						"follow it if you have no config of your own, and refuse if you do. Give it a `state:` to keep it apart.")
				}
				a.welcome(cmd.OutOrStdout(), s)
			}
			tuneRuntime()
			return s.Run(ctx)
		},
	}
	cmd.Flags().BoolVar(&background, "background", false, "for a service: print no credentials, and use only the config that --config names")
	return cmd
}

// welcome says where the server is, and how to connect and approve.
func (a *app) welcome(w io.Writer, s *server.Server) {
	cfg := s.Config()
	fmt.Fprint(w, "Countersign is running.\n\n")
	printField(w, "  MCP", s.AgentsURL()+"/mcp")
	printField(w, "  Console", s.ConsoleURL())
	printField(w, "  Config", cmp.Or(cfg.File, "none, so the note tools are served"))
	printField(w, "  State", string(cfg.State))

	token, whose, command := "AGENT_TOKEN", ", with an agent's token", "COUNTERSIGN_TOKEN=APPROVER_TOKEN "+a.self()
	if len(cfg.Callers) == 0 {
		token, _ = cfg.StateDir().Token(state.Agent) // the server has just read or made it
		whose, command = "", a.self()
	}
	fmt.Fprintf(w, `
Paste this into your MCP client's settings%s:

  {"mcpServers": {"countersign": {"type": "http", "url": "%s/mcp",
    "headers": {"Authorization": "Bearer %s"}}}}

When a call waits for you, decide in another terminal:

  %[4]s approvals list
  %[4]s approvals approve ID

`, whose, s.AgentsURL(), terminal.Line(token), terminal.Line(command))
	for _, notice := range s.Notices {
		fmt.Fprintf(w, "%s\n\n", terminal.Block(notice))
	}
	if cfg.Mode == "observe" {
		bar := strings.Repeat("!", 78)
		fmt.Fprintf(w, "%s\n%s\n%s\n\n", bar, server.ObserveWarning, bar)
	}
}

// self returns how to run this program again with the same config.
func (a *app) self() string {
	word := func(text string) string {
		if strings.ContainsAny(text, " '&()") {
			return strconv.Quote(text)
		}
		return text
	}
	command := word(os.Args[0])
	if strings.Contains(command, "go-build") {
		command = "go run ./cmd/countersign"
	}
	if a.configFlag != "" {
		command += " --config " + word(a.configFlag)
	}
	return command
}
