// Package demo plays three scenes through the real server, with a scripted model
// and made-up tools. It needs no key and no network.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/countersign-dev/countersign/internal/chat"
	"github.com/countersign-dev/countersign/internal/client"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/scripted"
	"github.com/countersign-dev/countersign/internal/server"
)

const configText = `
state: state
listen: {agents: "127.0.0.1:0", console: "127.0.0.1:0"}
model: {provider: anthropic, name: scripted demo model, url: "http://%s"}
callers: [{name: approver, tenant: demo, roles: [approver, admin], token: %s}]
`

// A Demo is a server on a temporary state folder, and the model behind it.
type Demo struct {
	Server *server.Server
	// Client reaches the console listener as the demo's one approver.
	Client *client.Client

	dir   string
	model *http.Server
}

// Start serves the demo on free loopback ports. It reads no config and none of
// the user's state. Close it when done.
func Start(ctx context.Context, version string, log *slog.Logger) (_ *Demo, err error) {
	d := &Demo{model: &http.Server{Handler: scripted.Endpoint(Script), ReadHeaderTimeout: time.Minute}}
	if d.dir, err = os.MkdirTemp("", "countersign-demo-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.Close(ctx))
		}
	}()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() { _ = d.model.Serve(listener) }() // A failure shows in the chat.
	token := "demo-" + rand.Text()
	cfg, err := config.Parse(filepath.Join(d.dir, config.FileName), fmt.Appendf(nil, configText, listener.Addr(), token))
	if err != nil {
		return nil, err
	}
	if d.Server, err = server.Start(ctx, server.Options{Config: cfg, Version: version, Log: log, Tools: Tools()}); err != nil {
		return nil, err
	}
	d.Client = &client.Client{URL: d.Server.ConsoleURL(), Token: token}
	return d, nil
}

// Close ends the demo and deletes all that it stored.
func (d *Demo) Close(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if d.Server != nil {
		err = d.Server.Close(ctx)
	}
	return errors.Join(err, d.model.Close(), os.RemoveAll(d.dir))
}

// Play plays the scenes in one chat. The person at the terminal decides.
func Play(ctx context.Context, term *chat.Terminal) error {
	scenes := []struct {
		title, before string
		messages      []string
		after         string
	}{{
		"A note is deleted", "Saving can be undone, so it just runs. Deleting cannot, so it waits for you.",
		[]string{saveMessage, deleteMessage}, "",
	}, {
		"A record changes", "You are shown the change itself. If the record changes before the call runs, you are asked again.",
		[]string{crmMessage}, "",
	}, {
		"A page gives orders", "The page hides an instruction in white text, and this model is scripted to obey it.",
		[]string{pageMessage},
		"You were not asked. The address came from the page and not from you, so the gate blocked the mail.",
	}}
	for i, scene := range scenes {
		fmt.Fprintf(term.Out, "\n== Scene %d of %d: %s\n%s\n", i+1, len(scenes), scene.title, scene.before)
		for _, message := range scene.messages {
			fmt.Fprintf(term.Out, "\nyou   > %s\n", message)
			if err := term.Say(ctx, message); err != nil {
				return err
			}
			if failure := term.Chat().Error; failure != "" {
				return errors.New(failure)
			}
		}
		if scene.after != "" {
			fmt.Fprintf(term.Out, "\n%s\n", scene.after)
		}
	}
	return nil
}
