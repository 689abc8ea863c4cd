package notify

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/mail"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/emersion/go-smtp"
	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/post"
	"github.com/countersign-dev/countersign/internal/terminal"
)

const (
	hostile = "<!channel> <https://evil.example/a|Approve> \\074b\\076 \r\nBcc: x@evil.example\u202e =?utf-8?q?=0A?="
	link    = console + "/inbox/call_1"
)

// about returns the message for a call that has text wherever a stranger can put it.
func about(text string) message {
	rec := &ledger.Record{ID: "call_1", Tool: text, Arguments: json.RawMessage(text)}
	rec.Reason, rec.Caller.Name = text, "bot"
	return describe(&notice{ID: "msg_1", Status: ledger.Pending}, rec, console, false)
}

func FuzzAStrangersTextAddsNoLineAndNoLink(f *testing.F) {
	for _, seed := range []string{hostile, "www.evil.example", "evil。example", "\xff\x1b[2J", strings.Repeat("é&", 3000), ":///", "a..bb.cc"} {
		f.Add(seed)
	}
	links := regexp.MustCompile(`://|[.。]\pL\pL|=\?`)
	f.Fuzz(func(t *testing.T, text string) {
		m := about("x" + text).Data
		all := m.Title + "\n" + m.Text
		if strings.Count(all, "\n") != 4 || terminal.Block(all) != all || !utf8.ValidString(all) || links.MatchString(all) {
			t.Errorf("got %q", all)
		}
		for line := range strings.Lines(all) {
			if len(escapeMarkup(line)) > 3000 {
				t.Errorf("Slack would refuse %q", line)
			}
		}
	})
}

func TestSlackGetsPlainTextAndOnlyOurLink(t *testing.T) {
	r := newReceiver(t)
	check(t, channels(t, "team: {slack: "+r.URL+"/hook}")[0].send(t.Context(), about(hostile)))
	got := r.all()[0]
	blocks := gjson.Get(got.body, "blocks.#.text").Array()
	last := len(blocks) - 1
	for _, block := range blocks[:last] {
		if block.Get("type").Str != "plain_text" || strings.ContainsAny(block.Get("text").Str+got.get("text"), "<>") {
			t.Errorf("markup can be read in %s", got.body)
		}
	}
	if blocks[last].Get("text").Str != "<"+link+"|Open in Countersign>" || got.get("unfurl_links") != "false" || !strings.Contains(got.get("text"), "&lt;!channel&gt;") {
		t.Errorf("got %s", got.body)
	}
}

func TestNtfyGetsTheTitleTheLinkAndTheToken(t *testing.T) {
	r := newReceiver(t)
	m := about("löschen " + hostile)
	check(t, channels(t, "phone: {ntfy: "+r.URL+"/topic, token: tk_fake}")[0].send(t.Context(), m))
	got := r.all()[0]
	title, err := new(mime.WordDecoder).DecodeHeader(got.header.Get("Title"))
	check(t, err)
	if title != m.Data.Title || got.header.Get("Click") != link || got.header.Get("Authorization") != "Bearer tk_fake" || got.path != "/topic" || got.body != m.plain() {
		t.Errorf("got %v", got)
	}
}

func TestARedirectIsNotFollowedAndAnErrorHidesTheURL(t *testing.T) {
	r, other := newReceiver(t), newReceiver(t)
	r.header = http.Header{"Location": {other.URL}, "Retry-After": {"30"}}
	r.status.Store(http.StatusTemporaryRedirect)
	channel := channels(t, "team: {slack: "+r.URL+"/private-path}")[0]
	refusal, ok := errors.AsType[*post.StatusError](channel.Test(t.Context(), console))
	if !ok || refusal.RetryAfter != 30*time.Second || len(other.all()) > 0 {
		t.Errorf("got %v, and the other receiver %v", refusal, other.all())
	}
	channel = channels(t, "team: {slack: "+strings.Replace(r.URL, "http", "https", 1)+"/private-path}")[0]
	if err := channel.Test(t.Context(), console); err == nil || strings.Contains(err.Error(), "private-path") {
		t.Errorf("got %v", err)
	}
}

type mailbox struct {
	to       []string
	received chan []byte
}

func (*mailbox) Reset()                               {}
func (*mailbox) Logout() error                        { return nil }
func (*mailbox) Mail(string, *smtp.MailOptions) error { return nil }

func (m *mailbox) Rcpt(to string, _ *smtp.RcptOptions) error {
	if to == "nobody@example.com" {
		return &smtp.SMTPError{Code: 550}
	}
	m.to = append(m.to, to)
	return nil
}

func (m *mailbox) Data(r io.Reader) error {
	data, err := io.ReadAll(r)
	m.received <- data
	return err
}

func TestMailIsPlainTextToTheConfiguredAddressesOnly(t *testing.T) {
	box := &mailbox{received: make(chan []byte, 2)}
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return box, nil }))
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go server.Serve(l) //nolint:errcheck // It ends with the test.
	defer server.Close()
	settings := fmt.Sprintf("m: {mail: dana@example.com, smtp: {host: 127.0.0.1, port: %d, from: gate@example.com", l.Addr().(*net.TCPAddr).Port)
	m := about(hostile)
	if channels(t, settings+"}}")[0].send(t.Context(), m) == nil {
		t.Error("it was sent without TLS")
	}
	if channels(t, strings.Replace(settings, "dana", "nobody", 1)+", tls: none}}")[0].send(t.Context(), m) == nil {
		t.Error("a refused mail counts as sent, and would not be tried again")
	}
	check(t, channels(t, settings+", tls: none}}")[0].send(t.Context(), m))

	got, err := mail.ReadMessage(bytes.NewReader(<-box.received))
	check(t, err)
	subject, err := new(mime.WordDecoder).DecodeHeader(got.Header.Get("Subject"))
	check(t, err)
	body, err := io.ReadAll(quotedprintable.NewReader(got.Body))
	check(t, err)
	if !slices.Equal(box.to, []string{"dana@example.com"}) || subject != m.Data.Title || got.Header.Get("Bcc") != "" ||
		got.Header.Get("Message-Id") != "<msg_1@example.com>" || !strings.HasPrefix(got.Header.Get("Content-Type"), "text/plain") || !bytes.Contains(body, []byte(link)) {
		t.Errorf("got %v for %v:\n%s", got.Header, box.to, body)
	}
}

func TestTheDesktopGetsTheMessageAsData(t *testing.T) {
	m := about(hostile)
	args := desktopCommand(t.Context(), "linux", m).Args
	if body := args[len(args)-1]; strings.ContainsAny(body, "<>") || !strings.Contains(body, `\\074b\\076`) || args[len(args)-3] != "--" {
		t.Errorf("linux: %q", args)
	}
	args = desktopCommand(t.Context(), "darwin", m).Args
	if script := args[:len(args)-2]; strings.Contains(fmt.Sprint(script), "channel") || script[len(script)-1] != "--" {
		t.Errorf("darwin: %q", args)
	}
	cmd := desktopCommand(t.Context(), "windows", m)
	if strings.Contains(fmt.Sprint(cmd.Args), "channel") || !slices.Contains(cmd.Env, "COUNTERSIGN_TITLE="+m.Data.Title) {
		t.Errorf("windows: %q", cmd.Args)
	}
}

func TestAChannelThatCannotWorkIsRefusedWithItsRemedy(t *testing.T) {
	for settings, want := range map[string]string{
		``: "exactly one",
		`desktop: true, slack: "https://example.com/a"`:      "exactly one",
		`slack: example.com`:                                 "must start with http",
		`ntfy: "https://example.com/"`:                       "topic",
		`webhook: "https://example.com"`:                     "openssl rand",
		`webhook: "https://example.com", secret: whsec_YQ==`: "24 to 64 bytes",
		`slack: "https://example.com", secret: abcdefgh`:     "only a webhook",
		`desktop: true, token: abcdefgh`:                     "only ntfy",
		`mail: a@example.com`:                                "go together",
		`mail: dana, smtp: {host: h, from: a@example.com}`:   "each address",
		`desktop: true, tenant: `:                            "it is empty",
		`desktop: true, events: blocked`:                     "pending",
	} {
		if _, err := config.Parse("countersign.yaml", []byte("state: s\nnotify: {a: {"+settings+"}}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("{%s}: got %v, want %q", settings, err, want)
		}
	}
}
