package config

import (
	"encoding/base64"
	"maps"
	"net/mail"
	"net/url"
	"slices"
	"strings"
)

// A Channel is one place that hears of calls which need a person. It has exactly
// one of Webhook, Slack, Ntfy, Mail and Desktop.
type Channel struct {
	Webhook string   `yaml:"webhook" value:"secret" doc:"A URL that gets signed Standard Webhooks. It needs a secret."`
	Secret  string   `yaml:"secret" value:"secret" doc:"For webhook: the signing key, as whsec_ and 24 to 64 bytes in base64."`
	Slack   string   `yaml:"slack" value:"secret" doc:"The URL of a Slack incoming webhook."`
	Ntfy    string   `yaml:"ntfy" value:"secret" doc:"The URL of an ntfy topic."`
	Token   string   `yaml:"token" value:"secret" doc:"For ntfy: an access token."`
	Mail    []string `yaml:"mail" doc:"The addresses to write to. It needs smtp."`
	SMTP    *SMTP    `yaml:"smtp" doc:"For mail: the mail server."`
	Desktop bool     `yaml:"desktop" doc:"Show a notification on the desktop of the user who runs the server."`

	Tenant string   `yaml:"tenant" narrows:"true" doc:"The only tenant whose calls it hears of. Default: all."`
	Events []string `yaml:"events" enum:"pending,unknown" doc:"The statuses that it hears of. Default: both."`
	Brief  *bool    `yaml:"brief" narrows:"true" doc:"Leave out the arguments and the reason, which may quote them. Default: only for ntfy with no token."`
}

// IsBrief reports whether messages leave out the arguments. A topic that takes
// no token can be read by whoever knows its name.
func (ch Channel) IsBrief() bool {
	if ch.Brief != nil {
		return *ch.Brief
	}
	return ch.Ntfy != "" && ch.Token == ""
}

func (c *Config) checkNotify() (problems []error) {
	for _, name := range slices.Sorted(maps.Keys(c.Notify)) {
		at := "notify." + name
		if setting, problem := c.Notify[name].fault(); problem != "" {
			problems = append(problems, c.Errorf(at+setting, "%s", problem))
		}
	}
	return problems
}

func (ch Channel) fault() (setting, problem string) {
	var kinds []string
	for kind, given := range map[string]bool{"webhook": ch.Webhook != "", "slack": ch.Slack != "", "ntfy": ch.Ntfy != "", "mail": len(ch.Mail) > 0, "desktop": ch.Desktop} {
		if given {
			kinds = append(kinds, kind)
		}
	}
	if len(kinds) != 1 {
		return "", "give exactly one of webhook, slack, ntfy, mail and desktop"
	}
	address := ch.Webhook + ch.Slack + ch.Ntfy
	key, keyErr := base64.StdEncoding.DecodeString(strings.TrimPrefix(ch.Secret, "whsec_"))
	switch {
	case address != "" && !isHTTP(address):
		return "." + kinds[0], "it must start with http:// or https:// and name a host"
	case ch.Ntfy != "" && !hasPath(ch.Ntfy):
		return ".ntfy", "end the URL with the topic, such as https://ntfy.example.com/approvals"
	case ch.Webhook != "" && (keyErr != nil || len(key) < 24 || len(key) > 64):
		return ".secret", `a webhook needs a secret of 24 to 64 bytes in base64; make one with: echo "whsec_$(openssl rand -base64 32)"`
	case ch.Webhook == "" && ch.Secret != "":
		return ".secret", "only a webhook is signed; remove it"
	case ch.Ntfy == "" && ch.Token != "":
		return ".token", "only ntfy takes a token; remove it"
	case (len(ch.Mail) > 0) != (ch.SMTP != nil):
		return ".smtp", "mail and smtp go together; give both or neither"
	case ch.SMTP != nil && !isAddress(ch.SMTP.From):
		return ".smtp.from", "write it like name@example.com"
	case slices.ContainsFunc(ch.Mail, func(to string) bool { return !isAddress(to) }):
		return ".mail", "write each address like name@example.com, and several as a list"
	}
	return "", ""
}

func hasPath(address string) bool {
	u, err := url.Parse(address)
	return err == nil && strings.Trim(u.Path, "/") != ""
}

func isAddress(text string) bool {
	_, err := mail.ParseAddress(text)
	return err == nil
}
