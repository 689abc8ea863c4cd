package notify

import (
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/terminal"
)

// A message is a notice put into words. Its JSON is the body of a webhook.
type message struct {
	id   string
	Type string    `json:"type"`
	Time time.Time `json:"timestamp"`
	Data summary   `json:"data"`
}

// A summary comes from a call's scrubbed record. It has no digest and its link
// no credential, so nothing in it helps to approve.
type summary struct {
	Call    string    `json:"call,omitempty"`
	Run     string    `json:"run,omitempty"`
	Tenant  string    `json:"tenant,omitempty"`
	Caller  string    `json:"caller,omitempty"`
	User    string    `json:"user,omitempty"`
	Tool    string    `json:"tool,omitempty"`
	Risk    string    `json:"risk,omitempty"`
	Rule    string    `json:"rule,omitempty"`
	Tainted bool      `json:"tainted"`
	Expires time.Time `json:"expires,omitzero"`
	Link    string    `json:"link"`
	// Title is one line, and Text several. They are safe to show as plain text.
	Title string `json:"title"`
	Text  string `json:"text"`
}

// The most bytes that a name and a longer text take in a message.
const nameBytes, textBytes = 80, 400

func describe(n *notice, rec *ledger.Record, console string, brief bool) message {
	s := summary{
		Call: rec.ID, Run: rec.Run, Tenant: rec.Caller.Tenant, Caller: rec.Caller.Name, User: rec.Caller.User,
		Tool: rec.Tool, Risk: string(rec.Risk), Rule: rec.Rule, Tainted: rec.Taint != nil, Link: inbox(console) + "/" + rec.ID,
	}
	who := line(s.Caller, nameBytes)
	if s.User != "" {
		who += " for " + line(s.User, nameBytes)
	}
	lines := []string{"Caller: " + who + ", in " + line(s.Tenant, nameBytes), "Risk: " + s.Risk}
	if n.Status == ledger.Pending {
		s.Title, s.Expires = "Approval needed: ", rec.Expires
		if !brief {
			lines = append(lines, "Why: "+inert(rec.Reason, textBytes))
		}
	} else {
		s.Title = "Outcome unknown: "
		lines = append(lines, "It may or may not have taken effect. Check, and settle it.")
	}
	if s.Tainted {
		lines = append(lines, "The run has read untrusted content.")
	}
	if !brief && len(rec.Arguments) > 0 {
		lines = append(lines, "Arguments, written by the model: "+inert(string(rec.Arguments), textBytes))
	}
	s.Title, s.Text = s.Title+inert(rec.Tool, nameBytes), strings.Join(lines, "\n")
	return message{id: n.ID, Type: "call." + string(n.Status), Time: n.Created, Data: s}
}

func inbox(console string) string { return strings.TrimSuffix(console, "/") + "/inbox" }

// plain is the body for a medium that has only text.
func (m message) plain() string { return m.Data.Text + "\n\n" + m.Data.Link }

// linkable matches what makes a mail or chat client take text for a link: a
// scheme's colon, or a dot before what could be a domain's end. It also matches
// the start of an encoded word, which in a header could hide either.
var linkable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(:)(//)|([.。．｡])(\pL\pL)|(=)(\?)`) })

// inert is line for a stranger's text. It also breaks links, as in
// https[:]//example[.]com, so that the only one to follow is ours.
func inert(text string, limit int) string {
	return line(linkable().ReplaceAllString(cut(text, limit), "[$1$3$5]$2$4$6"), limit)
}

// line returns text on one line, with nothing hidden in it.
func line(text string, limit int) string { return cut(terminal.Line(text), limit) }

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
