package chat

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/client"
	"github.com/countersign-dev/countersign/internal/terminal"
	"github.com/countersign-dev/countersign/loop"
)

// readingTime is how soon after a question a typed answer cannot be meant for it.
const readingTime = 300 * time.Millisecond

// A Terminal is one chat at a keyboard, through the console listener's routes.
// It is for one goroutine.
type Terminal struct {
	Client *client.Client
	Out    io.Writer
	// Interactive says that a person is typing. A line typed before a call was
	// shown is then not taken as the decision on it.
	Interactive bool
	// Patient waits for a decision made elsewhere once the input has ended.
	Patient bool

	input <-chan typed
	chat  Chat
	// shown is the transcript as it has been printed, and drafted the printed
	// start of its next line.
	shown   []loop.Line
	drafted string
}

type typed struct {
	text string
	at   time.Time
}

// Listen starts reading lines from in, until it ends.
func (t *Terminal) Listen(in io.Reader) {
	input := make(chan typed, 64)
	t.input = input
	go func() {
		defer close(input)
		reader := bufio.NewReader(in)
		for {
			line, err := reader.ReadString('\n')
			if line != "" {
				input <- typed{strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")), time.Now()}
			}
			if err != nil {
				return
			}
		}
	}()
}

// Read returns the next line of input, or io.EOF. Once a Patient terminal has
// waited past the end of its input, Read returns only when ctx ends.
func (t *Terminal) Read(ctx context.Context) (string, error) {
	select {
	case line, ok := <-t.input:
		if !ok {
			return "", io.EOF
		}
		return line.text, nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// Chat returns the chat as it was last seen.
func (t *Terminal) Chat() Chat { return t.chat }

// Open prints an earlier chat, and goes on with it. An empty id is the latest.
func (t *Terminal) Open(ctx context.Context, id string) error {
	chat, err := t.fetch(ctx, id, -1)
	if err != nil {
		return err
	}
	t.show(chat, true)
	return t.follow(ctx)
}

// Say sends a message, prints the answer as it is written, and asks for the
// decisions that it needs. It returns io.EOF if the input ends before one.
func (t *Terminal) Say(ctx context.Context, text string) error {
	if err := t.post(ctx, chatPath, Message{SessionID: t.chat.SessionID, Message: text, Async: true}); err != nil {
		return err
	}
	return t.follow(ctx)
}

func (t *Terminal) post(ctx context.Context, path string, in any) error {
	var chat Chat
	err := t.Client.Post(ctx, path, in, &chat)
	if err == nil {
		t.show(chat, false)
	}
	return err
}

func (t *Terminal) fetch(ctx context.Context, id string, after int64) (chat Chat, err error) {
	err = t.Client.Get(ctx, fmt.Sprintf("%s?sessionId=%s&after=%d&wait=25s", chatPath, url.QueryEscape(id), after), &chat)
	return chat, err
}

func (t *Terminal) follow(ctx context.Context) error {
	for t.chat.Status != Done {
		if t.chat.Status == NeedsApproval {
			if err := t.ask(ctx, t.chat.Actions[0]); err != nil {
				return err
			}
			continue
		}
		chat, err := t.fetch(ctx, t.chat.SessionID, t.chat.Version)
		if err != nil {
			return err
		}
		t.show(chat, false)
	}
	return nil
}

// ask shows an action, and returns once it has been decided, here or elsewhere,
// or has changed.
func (t *Terminal) ask(ctx context.Context, action Action) error {
	fmt.Fprintf(t.Out, "\n%s needs your approval: %s\n", terminal.Line(action.Name), terminal.Line(strings.TrimSpace(action.Reason+" (rule "+action.Rule+"). "+action.Changed)))
	fmt.Fprintf(t.Out, "    %s\n", terminal.Line(string(action.Input)))
	if action.Preview != "" {
		fmt.Fprintln(t.Out, terminal.Indent("    | ", action.Preview))
	}
	const question = "Approve? y, or n with an optional reason: "
	fmt.Fprint(t.Out, question)
	asked := time.Now()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	moved := t.watch(watching, action)
	for {
		select {
		case next := <-moved:
			fmt.Fprintln(t.Out)
			if next.err == nil {
				t.show(next.chat, false)
			}
			return next.err
		case line, ok := <-t.input:
			word, reason, _ := strings.Cut(line.text, " ")
			word = strings.ToLower(word)
			approve := (word == "y" || word == "yes") && reason == ""
			switch {
			case !ok && t.Patient:
				t.input = nil
				fmt.Fprint(t.Out, "\nThe input has ended, so decide in the console.")
			case !ok:
				fmt.Fprintln(t.Out)
				return io.EOF
			case t.Interactive && line.at.Before(asked.Add(readingTime)), !approve && word != "n" && word != "no":
				fmt.Fprint(t.Out, "\n"+question)
			default:
				if !t.Interactive {
					fmt.Fprintln(t.Out, terminal.Line(line.text))
				}
				return t.decide(ctx, Decision{SessionID: t.chat.SessionID, ID: action.ID, Digest: action.Digest, Approve: approve, Reason: reason, Async: true})
			}
		}
	}
}

type fetched struct {
	chat Chat
	err  error
}

// watch sends the chat once the action is no longer the one that waits.
func (t *Terminal) watch(ctx context.Context, action Action) <-chan fetched {
	moved := make(chan fetched, 1)
	go func(chat Chat) {
		var err error
		for err == nil && len(chat.Actions) > 0 && chat.Actions[0].Digest == action.Digest {
			chat, err = t.fetch(ctx, chat.SessionID, chat.Version)
		}
		moved <- fetched{chat, err}
	}(t.chat)
	return moved
}

func (t *Terminal) decide(ctx context.Context, decision Decision) error {
	err := t.post(ctx, decisionPath, decision)
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Status != http.StatusConflict && refusal.Status != http.StatusNotFound {
		return err
	}
	// The call changed, or was decided elsewhere, while the person was reading.
	fmt.Fprintln(t.Out, terminal.Line(err.Error()))
	chat, err := t.fetch(ctx, decision.SessionID, -1)
	if err == nil {
		t.show(chat, false)
	}
	return err
}

// show prints what is new in the chat. The model's lines carry a margin, so
// that they cannot pass for the gate's.
func (t *Terminal) show(chat Chat, users bool) {
	t.chat = chat
	for i, line := range chat.Transcript {
		if i < len(t.shown) && t.shown[i].Status == line.Status {
			continue
		}
		if line.Role == loop.Assistant {
			t.draft(line.Text)
		}
		if t.drafted != "" {
			t.drafted = ""
			fmt.Fprintln(t.Out)
		}
		switch {
		case line.Role == loop.User && users:
			fmt.Fprintln(t.Out, terminal.Indent("you   > ", line.Text))
		case line.Role == loop.Notice:
			fmt.Fprintln(t.Out, terminal.Indent("gate  : ", line.Text))
		case line.Role == loop.ToolRole && line.Status != countersign.Pending:
			t.showCall(line)
		}
	}
	t.shown = chat.Transcript
	if chat.Draft != "" && chat.Status == Working {
		t.draft(chat.Draft)
	}
}

func (t *Terminal) showCall(line loop.Line) {
	fmt.Fprintf(t.Out, "gate  : %s: %s\n", terminal.Line(line.Tool), line.Status)
	if line.Status == countersign.OK || line.Status == countersign.Running || line.Status == countersign.Declined {
		return
	}
	// The last sentences tell the model what to do.
	if end := strings.LastIndex(line.Text, " Do not "); end > 0 {
		line.Text = line.Text[:end]
	}
	fmt.Fprintf(t.Out, "gate  :   %s\n", terminal.Line(line.Text))
	if line.Status.NeedsPerson() {
		fmt.Fprintf(t.Out, "gate  :   Review it at %s/inbox/%s\n", t.Client.URL, terminal.Line(line.Call))
	}
}

// draft prints as much of the model's text as has not been printed.
func (t *Terminal) draft(text string) {
	const margin = "model | "
	rest, continues := strings.CutPrefix(text, t.drafted)
	if !continues {
		fmt.Fprintln(t.Out)
	}
	if t.drafted == "" || !continues {
		fmt.Fprint(t.Out, margin)
	}
	fmt.Fprint(t.Out, strings.ReplaceAll(terminal.Block(rest), "\n", "\n"+margin))
	t.drafted = text
}
