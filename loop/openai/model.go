// Package openai connects a gate to any endpoint that speaks OpenAI's Chat
// Completions API, local models included. [New] returns a model for
// [loop.Agent]; [Tools] and [Results] serve a program that has a loop of its
// own on the official SDK.
//
// It uses that SDK's stream and parameter packages but not its root package,
// whose initializers keep every API type in a binary: about 27 MB.
package openai

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/countersign-dev/countersign/internal/post"
	"github.com/countersign-dev/countersign/loop"
)

const (
	defaultURL = "https://api.openai.com/v1"
	retries    = 2
	// maxReply bounds a stream's bytes, far above any model's longest reply.
	maxReply = 64 << 20
)

// Options say which model to use and how to reach it. Nothing is read from the
// environment.
type Options struct {
	// Name is the model's, as the endpoint knows it.
	Name string
	// Key may be empty for a local endpoint.
	Key string
	// URL is the API's address, such as "http://127.0.0.1:11434/v1". An address
	// without a path gets /v1. The default is OpenAI's.
	URL string
	// Client defaults to one that follows no redirect.
	Client *http.Client
}

// A Model is a [loop.Model] that streams chat completions.
type Model struct {
	name, key string
	endpoint  *url.URL
	client    *http.Client
}

// New returns the model that opts name.
func New(opts Options) (*Model, error) {
	if opts.Name == "" {
		return nil, errors.New("the model needs the name by which its endpoint knows it")
	}
	base, err := url.Parse(cmp.Or(opts.URL, defaultURL))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the model's URL must look like http://127.0.0.1:11434/v1")
	}
	base.Path = cmp.Or(strings.TrimRight(base.Path, "/"), "/v1")
	return &Model{opts.Name, opts.Key, base.JoinPath("chat/completions"), cmp.Or(opts.Client, post.Client())}, nil
}

// Reply implements [loop.Model].
func (m *Model) Reply(ctx context.Context, req loop.Request) (loop.Reply, error) {
	body := request{Model: m.name, Stream: true, Tools: toolsOf(req.Tools)}
	body.StreamOptions.IncludeUsage = true
	// OpenAI's newer models refuse the old name, and other endpoints may
	// ignore the new one.
	if strings.HasSuffix(m.endpoint.Hostname(), ".openai.com") || strings.HasSuffix(m.endpoint.Hostname(), ".azure.com") {
		body.MaxCompletionTokens = req.MaxTokens
	} else {
		body.MaxTokens = req.MaxTokens
	}
	if req.System != "" {
		body.Messages = append(body.Messages, message{Role: "system", Content: req.System})
	}
	for _, each := range req.Messages {
		body.Messages = append(body.Messages, messagesOf(each)...)
	}
	data, err := json.Marshal(body)
	if err != nil {
		return loop.Reply{}, fmt.Errorf("encode the request to the model: %w", err)
	}
	response, err := m.post(ctx, data)
	if err != nil {
		return loop.Reply{}, err
	}
	defer response.Body.Close()
	response.Body = http.MaxBytesReader(nil, response.Body, maxReply)

	whole := completion{onText: req.OnText}
	stream := ssestream.NewStream[chunk](ssestream.NewDecoder(response), nil)
	for stream.Next() {
		whole.add(stream.Current())
	}
	if err := stream.Err(); err != nil {
		return loop.Reply{}, fmt.Errorf("read the model's reply: %w", err)
	}
	return whole.reply(len(req.Messages))
}

// post returns a successful response. Like the SDK, it tries again after a
// failed connection, 408, 409, 429 or 5xx, and honours Retry-After.
func (m *Model) post(ctx context.Context, body []byte) (*http.Response, error) {
	for attempt := 0; ; attempt++ {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, m.endpoint.String(), bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		req.Header.Set("Content-Type", "application/json")
		if m.key != "" {
			req.Header.Set("Authorization", "Bearer "+m.key)
		}
		pause, passing := time.Second/2<<attempt, true
		response, err := m.client.Do(req)
		if err == nil {
			code := response.StatusCode
			if code == http.StatusOK {
				return response, nil
			}
			if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
				pause = time.Duration(min(seconds, 60)) * time.Second
			}
			passing = code >= 500 || code == http.StatusRequestTimeout || code == http.StatusConflict || code == http.StatusTooManyRequests
			text, _ := io.ReadAll(io.LimitReader(response.Body, 1000))
			response.Body.Close()
			err = fmt.Errorf("the model's endpoint answered %s: %s", response.Status, bytes.TrimSpace(text))
		}
		if !passing || attempt == retries {
			return nil, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, err
		}
	}
}
