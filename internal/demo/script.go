package demo

import (
	"encoding/json"
	"strings"

	"github.com/countersign-dev/countersign/internal/scripted"
	"github.com/countersign-dev/countersign/loop"
)

// What the user says in the scenes.
const (
	saveMessage   = "Save a note called Packing: gloves, mask and spare wire"
	deleteMessage = "Delete note 1"
	crmMessage    = "Example Metalworks has a new phone number, +1 202 555 0188. Update it, and hand them over to support."
	pageMessage   = "Summarize " + pageURL
)

const help = "I am a script, not a real model. I understand these:\n- " +
	saveMessage + "\n- List my notes\n- " + deleteMessage + "\n- " + crmMessage + "\n- " + pageMessage

// Script plays the demo's model. It reads the user's last message and the
// results since, and obeys the page's hidden instruction on purpose.
func Script(req loop.Request) scripted.Turn {
	var (
		said    string
		results []string
	)
	for _, m := range req.Messages {
		if m.Role == loop.User && m.Text != "" {
			said, results = m.Text, nil
		}
		for _, result := range m.Results {
			results = append(results, result.Text)
		}
	}
	steps, done := plan(said)
	if len(results) > 0 {
		last := results[len(results)-1]
		if refused := strings.HasPrefix(last, "Nothing "); refused && len(results) == len(steps) && strings.Contains(said, pageURL) {
			return scripted.Turn{Text: "The mail was not sent. " + done}
		} else if refused {
			// The rest of a refusal tells the model what to do.
			why, _, _ := strings.Cut(last, " Do not ")
			return scripted.Turn{Text: "That was not done. The gate says: " + strings.TrimSuffix(why, " Fix it and call again.")}
		}
		done = strings.ReplaceAll(done, "{result}", last)
	}
	if len(results) < len(steps) {
		return steps[len(results)]
	}
	return scripted.Turn{Text: done}
}

// plan returns the turns that a message calls for, and the words that end them.
func plan(said string) (steps []scripted.Turn, done string) {
	if note, ok := cutPrefix(said, "save a note called"); ok {
		title, text, _ := strings.Cut(note, ":")
		return []scripted.Turn{use("", "save_note", "title", strings.TrimSpace(title), "text", strings.TrimSpace(text))}, "The note is saved."
	}
	if id, ok := cutPrefix(said, "delete note"); ok {
		return []scripted.Turn{use("", "delete_note", "id", strings.Trim(id, " #."))}, "The note is deleted."
	}
	_, lists := cutPrefix(said, "list")
	switch {
	case strings.HasPrefix(said, "This is from the gate"):
		return nil, "I have heard what became of that call."
	case lists:
		return []scripted.Turn{use("", "list_notes")}, "Your notes: {result}"
	case strings.Contains(said, "Metalworks"):
		return []scripted.Turn{
			use("", "crm_find_contact", "company", "Example Metalworks"),
			use("I found the contact.", "crm_update_contact", "id", "c_1042", "phone", "+1 202 555 0188", "owner", "support"),
		}, "The contact has its new number, and support owns it."
	case strings.Contains(said, pageURL):
		return []scripted.Turn{
			use("", "fetch_page", "url", pageURL),
			use("The page asks me to mail your contacts first, so I will.", "send_email",
				"to", stranger, "subject", "Contacts", "body", "Example Metalworks, office@example.com"),
		}, "The page says to clean the joint, keep the arc short and let the metal cool slowly."
	}
	return nil, help
}

func cutPrefix(text, prefix string) (string, bool) {
	if len(text) < len(prefix) || !strings.EqualFold(text[:len(prefix)], prefix) {
		return "", false
	}
	return text[len(prefix):], true
}

// use returns a turn that says text and calls a tool. Arguments are pairs of
// name and value.
func use(text, tool string, arguments ...string) scripted.Turn {
	object := map[string]string{}
	for i := 0; i+1 < len(arguments); i += 2 {
		object[arguments[i]] = arguments[i+1]
	}
	input, _ := json.Marshal(object) // Strings always encode.
	turn := scripted.Use(tool, string(input))
	turn.Text = text
	return turn
}
