// Package mailer connects to the mail server that a config names.
package mailer

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/wneessen/go-mail"

	"github.com/countersign-dev/countersign/internal/config"
)

// New returns a client for the server. It dials nothing yet.
func New(server config.SMTP) (*mail.Client, error) {
	options := []mail.Option{mail.WithPort(cmp.Or(server.Port, 587)), mail.WithTimeout(30 * time.Second), mail.WithoutRset()}
	switch server.TLS {
	case "implicit":
		options = append(options, mail.WithSSL(), mail.WithPort(cmp.Or(server.Port, 465)))
	case "none":
		options = append(options, mail.WithTLSPolicy(mail.NoTLS))
	}
	if server.Username != "" {
		auth := mail.SMTPAuthAutoDiscover
		if server.TLS == "none" {
			auth = mail.SMTPAuthPlain // which the library sends in the clear to localhost only
		}
		options = append(options, mail.WithSMTPAuth(auth), mail.WithUsername(server.Username), mail.WithPassword(server.Password))
	}
	client, err := mail.NewClient(server.Host, options...)
	if err = errors.Join(err, mail.NewMsg().From(server.From)); err != nil {
		return nil, fmt.Errorf("smtp: %w", err)
	}
	return client, nil
}

// Text returns a plain-text message from the server's sender, whose Message-ID
// is made of id. It fails if an address cannot be used.
func Text(server config.SMTP, id string, to, cc []string, subject, body string) (*mail.Msg, error) {
	msg := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if err := errors.Join(msg.From(server.From), msg.To(to...), msg.Cc(cc...)); err != nil {
		return nil, err
	}
	msg.Subject(subject)
	msg.SetBodyString(mail.TypeTextPlain, body)
	sender := msg.GetFrom()[0].Address
	msg.SetMessageIDWithValue(id + sender[strings.LastIndexByte(sender, '@'):])
	return msg, nil
}
