package notify

import (
	"context"
	"encoding/json"
	"mime"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/countersign-dev/countersign/internal/post"
)

func webhook(address, secret string) (sender, error) {
	signer, err := webhooks.NewWebhook(secret)
	return func(ctx context.Context, m message) error {
		body, err := json.Marshal(m)
		if err != nil {
			return err
		}
		now := time.Now()
		signature, err := signer.Sign(m.id, now, body)
		if err != nil {
			return err
		}
		return post.To(ctx, address, body, map[string]string{
			"Content-Type": "application/json", webhooks.HeaderWebhookID: m.id,
			webhooks.HeaderWebhookTimestamp: strconv.FormatInt(now.Unix(), 10), webhooks.HeaderWebhookSignature: signature,
		})
	}, err
}

// escapeMarkup escapes the characters that start a tag or an entity, in Slack and
// on a Linux desktop. Neither decodes the others that HTML has.
func escapeMarkup(text string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
}

// slack gives each line a block of its own, which keeps it under Slack's 3,000
// characters however much is escaped.
func slack(address string) sender {
	type object = map[string]any
	return func(ctx context.Context, m message) error {
		var blocks []object
		for line := range strings.SplitSeq(m.Data.Title+"\n"+m.Data.Text, "\n") {
			blocks = append(blocks, object{"type": "section", "text": object{"type": "plain_text", "text": escapeMarkup(line), "emoji": false}})
		}
		link := "<" + escapeMarkup(m.Data.Link) + "|Open in Countersign>"
		blocks = append(blocks, object{"type": "section", "text": object{"type": "mrkdwn", "text": link, "verbatim": true}})
		body, err := json.Marshal(object{"text": escapeMarkup(m.Data.Title), "mrkdwn": false, "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
		if err != nil {
			return err
		}
		return post.To(ctx, address, body, map[string]string{"Content-Type": "application/json"})
	}
}

func ntfy(address, token string) sender {
	return func(ctx context.Context, m message) error {
		headers := map[string]string{"Content-Type": "text/plain; charset=utf-8", "Title": mime.BEncoding.Encode("UTF-8", m.Data.Title), "Click": m.Data.Link}
		if token != "" {
			headers["Authorization"] = "Bearer " + token
		}
		return post.To(ctx, address, []byte(m.plain()), headers)
	}
}
