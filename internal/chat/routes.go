package chat

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/loop"
)

// The paths, on the console listener.
const (
	chatPath     = "/api/safe-agent"
	decisionPath = chatPath + "/decision"
)

type query struct {
	SessionID string `query:"sessionId" doc:"Without it, the most recently active chat, or an empty one."`
	After     int64  `query:"after" default:"-1" doc:"The version that the client has."`
	Wait      string `query:"wait" default:"0s" doc:"How long to wait for another version, such as 25s. At most 1m."`
}

// Chats is the list of a person's chats.
type Chats struct {
	Chats []Summary `json:"chats"`
}

// Register adds the chat's routes to the console's API. It does not use s until
// a request comes.
func (s *Service) Register(console huma.API) {
	api.Handle(console, api.Op("POST "+chatPath, "sendMessage", "Send a message to the model"),
		func(ctx context.Context, person countersign.Caller, in *struct{ Body Message }) (*Chat, error) {
			return answer(s.Send(ctx, person, in.Body))
		})
	api.Handle(console, api.Op("POST "+decisionPath, "decideChat", "Approve or deny one of a chat's actions"),
		func(ctx context.Context, person countersign.Caller, in *struct{ Body Decision }) (*Chat, error) {
			return answer(s.Decide(ctx, person, in.Body))
		})
	api.Handle(console, api.Op("GET "+chatPath, "getChat", "Get a chat, or wait for it to change"),
		func(ctx context.Context, person countersign.Caller, in *query) (*Chat, error) {
			wait, err := config.ParseDuration(in.Wait)
			if err != nil {
				return nil, huma.Error422UnprocessableEntity("wait: " + err.Error())
			}
			return answer(s.Await(ctx, person, in.SessionID, in.After, min(wait, time.Minute)))
		})
	api.Handle(console, api.Op("GET "+chatPath+"/chats", "listChats", "List my chats"),
		func(ctx context.Context, person countersign.Caller, _ *struct{}) (Chats, error) {
			list, err := s.List(ctx, person)
			return Chats{list}, err
		})
}

// answer gives a chat's own errors their HTTP statuses.
func answer(chat *Chat, err error) (*Chat, error) {
	for cause, status := range map[error]int{
		loop.ErrEmpty: http.StatusBadRequest, loop.ErrTooLarge: http.StatusRequestEntityTooLarge,
		errMissing: http.StatusNotFound, errNotWaited: http.StatusNotFound,
		loop.ErrPaused: http.StatusConflict, errBusy: http.StatusConflict,
		errTooMany: http.StatusTooManyRequests, loop.ErrModel: http.StatusBadGateway, errNoModel: http.StatusServiceUnavailable,
	} {
		if errors.Is(err, cause) {
			return nil, huma.NewError(status, err.Error())
		}
	}
	return chat, err
}
