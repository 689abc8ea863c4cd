package tools

import (
	"context"
	"errors"
	"fmt"
	"net/textproto"
	"strings"
	"time"

	"github.com/wneessen/go-mail"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/mailer"
)

type emailArgs struct {
	To      []string `json:"to" jsonschema:"minItems=1,maxItems=20,uniqueItems=true,format=email,maxLength=254" jsonschema_description:"Bare addresses, such as ana@example.com."`
	Cc      []string `json:"cc,omitempty" jsonschema:"maxItems=20,uniqueItems=true,format=email,maxLength=254"`
	Subject string   `json:"subject" jsonschema:"minLength=1,maxLength=200,pattern=^[^\\r\\n]*$"`
	Body    string   `json:"body" jsonschema:"minLength=1,maxLength=50000" jsonschema_description:"Plain text."`
	writing
}

func sendEmail(server config.SMTP) (countersign.Tool, error) {
	client, err := mailer.New(server)
	if err != nil {
		return countersign.Tool{}, err
	}
	return define(writes(countersign.Tool{
		Name: "send_email",
		Description: "Send a plain-text email from " + server.From + ". Use it only when the user asks for a message to be sent; it cannot be taken back, " +
			"and a person usually approves it first. dry_run returns the message unsent. It cannot attach files or read mail.",
		Risk: countersign.External, Trusted: true, Destinations: []string{"to", "cc"}, Timeout: 2 * time.Minute,
	}), func(ctx context.Context, req countersign.Request, in emailArgs) (countersign.Output, error) {
		msg, err := mailer.Text(server, req.IdempotencyKey, in.To, in.Cc, in.Subject, in.Body)
		if err != nil {
			return failed("An address cannot be used. Give each as name@example.com."), nil
		}
		if in.DryRun {
			return countersign.Output{Text: in.preview(server.From)}, nil
		}
		return deliver(ctx, client, msg)
	})
}

func (in emailArgs) preview(from string) string {
	text := "From: " + from + "\nTo: " + strings.Join(in.To, ", ") + "\n"
	if len(in.Cc) > 0 {
		text += "Cc: " + strings.Join(in.Cc, ", ") + "\n"
	}
	return text + "Subject: " + in.Subject + "\n\n" + in.Body
}

func deliver(ctx context.Context, client *mail.Client, msg *mail.Msg) (countersign.Output, error) {
	conn, err := client.DialToSMTPClientWithContext(ctx)
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return notStarted(fmt.Errorf("the mail server turned the connection or sign-in away with code %d; tell the user to check the smtp settings", reply.Code))
	} else if err != nil {
		return notStarted(fmt.Errorf("the mail server cannot be used (%.200s); tell the user to check the smtp settings", err.Error()))
	}
	defer client.CloseWithSMTPClient(conn) //nolint:errcheck // The outcome is known by then.
	err = client.SendWithSMTPClient(conn, msg)
	if msg.IsDelivered() {
		return countersign.Output{Text: "Sent, with the Message-ID " + msg.GetMessageID() + "."}, nil
	}
	// Once the whole message has gone, only the server's own refusal proves that it was not sent.
	if failure, ok := errors.AsType[*mail.SendError](err); ok && (failure.Reason != mail.ErrSMTPDataClose || failure.ErrorCode() >= 400) {
		out := failed("Nothing was sent to anyone. Check the addresses. The server said: %.500s", err)
		out.Untrusted = true
		return out, nil
	}
	return countersign.Output{}, errors.New("the mail server took the message and did not confirm it")
}
