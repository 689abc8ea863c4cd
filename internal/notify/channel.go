package notify

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/wneessen/go-mail"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/mailer"
)

// A Channel is a place to send to.
type Channel struct {
	Name string
	config.Channel
	send sender
}

// A sender makes one attempt. Its error holds no URL, since that may be a secret.
type sender func(context.Context, message) error

// Channels returns those of a config, by name. It contacts none.
func Channels(cfg *config.Config) ([]Channel, error) {
	var channels []Channel
	for _, name := range slices.Sorted(maps.Keys(cfg.Notify)) {
		c := Channel{Name: name, Channel: cfg.Notify[name]}
		var err error
		switch {
		case c.Webhook != "":
			c.send, err = webhook(c.Webhook, c.Secret)
		case c.Slack != "":
			c.send = slack(c.Slack)
		case c.Ntfy != "":
			c.send = ntfy(c.Ntfy, c.Token)
		case c.SMTP != nil:
			c.send, err = email(*c.SMTP, c.Mail)
		default:
			c.send = desktop
		}
		if err != nil {
			return nil, cfg.Errorf("notify."+name, "%v", err)
		}
		channels = append(channels, c)
	}
	return channels, nil
}

func (c Channel) hears(tenant, status string) bool {
	return (c.Tenant == "" || c.Tenant == tenant) && (len(c.Events) == 0 || slices.Contains(c.Events, status))
}

// Test makes one attempt to send a message that concerns no call.
func (c Channel) Test(ctx context.Context, console string) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return c.send(ctx, message{id: "msg_" + rand.Text(), Type: "test", Time: time.Now().UTC(), Data: summary{
		Title: "Test from Countersign", Text: "The channel " + line(c.Name, nameBytes) + " works.", Link: inbox(console),
	}})
}

func email(server config.SMTP, to []string) (sender, error) {
	client, err := mailer.New(server)
	return func(ctx context.Context, m message) error {
		msg, err := mailer.Text(server, m.id, to, nil, m.Data.Title, m.plain())
		if err != nil {
			return err
		}
		msg.SetGenHeader(mail.Header("Auto-Submitted"), "auto-generated") // RFC 3834: send no away message back
		conn, err := client.DialToSMTPClientWithContext(ctx)
		if err != nil {
			return err
		}
		defer client.CloseWithSMTPClient(conn) //nolint:errcheck // The outcome is known by then.
		defer context.AfterFunc(ctx, func() { _ = conn.Text.Close() })()
		if err := client.SendWithSMTPClient(conn, msg); !msg.IsDelivered() {
			return err
		}
		return nil
	}, err
}
