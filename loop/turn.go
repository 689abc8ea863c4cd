package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/countersign-dev/countersign"
)

const (
	// replyTime bounds one reply.
	replyTime = 10 * time.Minute
	// bytesPerToken estimates a request's tokens before the model has counted them.
	bytesPerToken = 4
)

// turn asks the model for its next message, and acts on why it stopped.
func (a *Agent) turn(ctx context.Context, chat *Chat) error {
	limit := cmp.Or(a.MaxTokens, 8192)
	for again := true; ; again = false {
		if turns := cmp.Or(a.MaxTurns, 20); chat.Turns >= turns {
			chat.stop(fmt.Sprintf("Stopped: the model has used its %d turns for this message. Send another to go on.", turns))
			return nil
		}
		if chat.size() > maxChat {
			chat.stop("Stopped: this chat is full. Start a new one.")
			return nil
		}
		reply, err := a.ask(ctx, chat, limit)
		switch {
		case errors.Is(err, countersign.ErrStopped):
			chat.stop("Stopped: " + strings.TrimPrefix(err.Error(), countersign.ErrStopped.Error()+": ") + ".")
			return nil
		case errors.Is(err, ErrModel):
			chat.stop("Stopped: " + err.Error())
			return err
		case err != nil:
			return err
		}
		chat.Turns++
		switch cut := reply.Stop == StopMaxTokens && len(reply.Uses) > 0; {
		case again && cut:
			limit *= 2
		case again && reply.Stop == StopSchema:
		default:
			accept(chat, reply)
			return nil
		}
	}
}

// accept adds a reply to the chat. One whose calls must not run is left out of
// the history, since each call there needs an answer.
func accept(chat *Chat, reply Reply) {
	calls := len(reply.Uses) > 0
	// APIs refuse an empty message in the history.
	keep := calls || strings.TrimSpace(reply.Text) != "" || reply.Stop == StopPause && reply.Raw != ""
	var why string
	switch reply.Stop {
	case StopToolUse, StopPause, StopEnd, StopSequence:
		if !keep && reply.Stop != StopPause {
			why = "The model's reply was empty."
		}
	case StopMaxTokens:
		why = "The model's reply was cut off at its length limit."
	case StopContext:
		why = "The model's reply was cut off, because the chat has filled its context. Start a new chat."
	case StopRefusal:
		keep, why = false, "The model refused to answer."
	case StopSchema:
		keep, why = false, "The model could not write a well-formed reply."
	default:
		why = fmt.Sprintf("The model stopped for a reason that is not known here: %.40q.", reply.Stop)
	}
	if calls && reply.Stop != StopToolUse {
		keep, why = false, strings.TrimSpace(why+" The calls in its reply were not run.")
	}
	if keep {
		reply.Role = Assistant
		chat.Messages, chat.Steps = append(chat.Messages, reply.Message), make([]Step, len(reply.Uses))
		chat.say(Assistant, reply.Text)
	}
	if reply.Stop != StopPause || calls {
		chat.stop(why)
	}
}

// ask reserves the most that a reply can cost, gets the reply, and then charges
// what it did cost. After a crash the reservation stands.
func (a *Agent) ask(ctx context.Context, chat *Chat, limit int64) (Reply, error) {
	run, err := a.Gate.Run(ctx, a.Caller, chat.Run)
	if err != nil {
		return Reply{}, err
	}
	input := int64(chat.size() / bytesPerToken)
	if left := a.Gate.Budgets().Tokens - run.Used.Tokens - input; left > 0 {
		limit = min(limit, left)
	}
	reserved := a.usage(input, limit)
	reserved.Reserve = true
	if err := a.Gate.Charge(ctx, a.Caller, chat.Run, reserved); err != nil {
		return Reply{}, err
	}

	bounded, cancel := context.WithTimeout(ctx, replyTime)
	defer cancel()
	written := 0
	reply, failure := a.Model.Reply(bounded, Request{
		System: chat.System, Tools: chat.Tools, Messages: chat.Messages, MaxTokens: limit,
		OnText: func(text string) {
			if written += len(text); a.OnText != nil {
				a.OnText(text)
			}
		},
	})
	used := a.usage(reply.InputTokens, reply.OutputTokens)
	if used.Tokens == 0 && (failure == nil || written > 0 || errors.Is(failure, ErrCutOff)) {
		// The endpoint did work that it has not counted.
		for _, use := range reply.Uses {
			written += len(use.Input)
		}
		used = a.usage(input, int64(written/bytesPerToken))
	}
	err = a.Gate.Charge(context.WithoutCancel(ctx), a.Caller, chat.Run,
		countersign.Usage{Tokens: used.Tokens - reserved.Tokens, Cost: used.Cost - reserved.Cost})
	switch {
	case err != nil || failure == nil:
		return reply, err
	case ctx.Err() != nil:
		return Reply{}, context.Cause(ctx)
	}
	return Reply{}, fmt.Errorf("%w: %.2000s", ErrModel, a.Gate.Scrub(failure.Error()))
}

// usage prices tokens, rounding up. Counts come from the endpoint, so they are
// kept within what the gate accepts.
func (a *Agent) usage(input, output int64) countersign.Usage {
	const million, mostTokens, mostCost = 1_000_000, 1 << 32, 1 << 49
	input, output = min(max(input, 0), mostTokens), min(max(output, 0), mostTokens)
	cost := big.NewInt(million - 1)
	cost.Add(cost, new(big.Int).Mul(big.NewInt(input), big.NewInt(int64(a.InputPrice))))
	cost.Add(cost, new(big.Int).Mul(big.NewInt(output), big.NewInt(int64(a.OutputPrice))))
	if cost.Quo(cost, big.NewInt(million)).Cmp(big.NewInt(mostCost)) > 0 {
		cost.SetInt64(mostCost)
	}
	return countersign.Usage{Tokens: input + output, Cost: countersign.Amount(cost.Int64())}
}
