package api

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign"
)

// A Call is a call as people see it.
type Call struct {
	countersign.Record
	ArgumentsText string `json:"arguments_text" doc:"The arguments as exact JSON text, for clients whose parser rounds large numbers."`
	ResultText    string `json:"result_text,omitempty" doc:"The text of the result."`
	// The rest is given for a single call only.
	UserRequest     string `json:"user_request,omitempty" doc:"The start of the user's first request in the run. Not in listings."`
	ToolDescription string `json:"tool_description,omitempty" doc:"The tool's description, in its server's words. Not in listings."`
	Withdrawable    bool   `json:"withdrawable,omitzero" doc:"The call is approved and has not started. Not in listings."`
}

func callOf(record countersign.Record) Call {
	call := Call{Record: record, ArgumentsText: string(record.Arguments)}
	if record.Result != nil {
		call.ResultText = countersign.Result{Result: record.Result}.Text()
	}
	return call
}

// Approvals is a page of the inbox, the newest first.
type Approvals struct {
	Approvals []Call `json:"approvals"`
	Next      string `json:"next,omitempty" doc:"The cursor of the next page, if there may be one."`
	Counts    Counts `json:"counts" doc:"The whole inbox, whatever the page and filter."`
}

// Counts says how many calls need a person.
type Counts struct {
	Pending int `json:"pending"`
	Blocked int `json:"blocked"`
	Unknown int `json:"unknown"`
}

// A Decision is a person's decision on a call.
type Decision struct {
	Approve  bool   `json:"approve"`
	Digest   string `json:"digest,omitempty" doc:"The digest of the call as it was shown. A decline may leave it out."`
	Override bool   `json:"override,omitzero" doc:"Needed to approve a blocked call."`
	Reason   string `json:"reason,omitempty" doc:"Passed to the model with a decline."`
	AllowFor string `json:"allow_for,omitempty" doc:"Also allow calls like this one for a time, such as 1h."`
}

// ArgumentsOrText holds arguments as JSON, or as a string of JSON text.
type ArgumentsOrText struct {
	Arguments     json.RawMessage `json:"arguments,omitzero" doc:"A JSON object."`
	ArgumentsText string          `json:"arguments_text,omitempty" doc:"The same as JSON text, in place of arguments."`
}

func (a *ArgumentsOrText) raw(name string) *json.RawMessage {
	return only(name, "arguments", &a.Arguments)
}

func (a *ArgumentsOrText) value() (json.RawMessage, error) {
	switch {
	case a.ArgumentsText == "":
		return a.Arguments, nil
	case a.Arguments != nil:
		return nil, huma.Error422UnprocessableEntity("give arguments or arguments_text, not both")
	}
	return json.RawMessage(a.ArgumentsText), nil
}

// An Edit replaces the arguments of a call that waits.
type Edit struct {
	Digest string `json:"digest" doc:"The digest of the call as it was shown."`
	ArgumentsOrText
}

// A Finding settles an unknown outcome.
type Finding struct {
	TookEffect bool   `json:"took_effect"`
	Reason     string `json:"reason,omitempty"`
}

// A Withdrawal takes an approval back.
type Withdrawal struct {
	Reason string `json:"reason,omitempty" doc:"Passed to the model."`
}

func (r routes) approvals() {
	Handle(r.api, Op("GET /v1/approvals", "listApprovals", "List the calls that need a person"),
		func(ctx context.Context, caller countersign.Caller, in *struct {
			Status []string `query:"status" enum:"pending,blocked,unknown" doc:"Default: pending,blocked."`
			Page
		},
		) (Approvals, error) {
			query := countersign.Query{Before: in.Cursor, Limit: cmp.Or(in.Limit, 1000)}
			for _, status := range slices.Compact(slices.Sorted(slices.Values(in.Status))) {
				query.Statuses = append(query.Statuses, countersign.Status(status))
			}
			records, next, err := r.Gate.Records(ctx, caller, query)
			if err != nil {
				return Approvals{}, err
			}
			tenant, user := Scope(caller)
			n, err := r.Store.Waiting(ctx, tenant, user)
			page := Approvals{Next: next, Counts: Counts{n[countersign.Pending], n[countersign.Blocked], n[countersign.Unknown]}}
			for _, record := range records {
				page.Approvals = append(page.Approvals, callOf(record))
			}
			return page, err
		})

	Handle(r.api, Op("GET /v1/calls/{id}", "getCall", "Get a call in any status; wait is for one that is running"), r.getCall)
	Handle(r.api, Op("GET /v1/approvals/{id}", "getApproval", "The same as GET /v1/calls/{id}"), r.getCall)

	op := Op("POST /v1/approvals/{id}", "decide", "Approve or decline a call")
	op.Description = "409 for a wrong digest, a contrary earlier decision, an expired call, or a blocked one without override. Repeating a decision changes nothing."
	Handle(r.api, op, func(ctx context.Context, caller countersign.Caller, in *struct {
		ByID
		Body Decision
	},
	) (Call, error) {
		v := in.Body
		allowFor, err := duration("allow_for", v.AllowFor)
		if err != nil {
			return Call{}, err
		}
		record, err := r.Gate.Decide(ctx, caller, in.ID, countersign.Approval{Approve: v.Approve, Digest: v.Digest, Override: v.Override, Reason: v.Reason, AllowFor: allowFor})
		return callOf(record), err
	})

	op = carrying(Op("POST /v1/approvals/{id}/edit", "editCall", "Replace the arguments of a call that waits"))
	op.Description = "The arguments pass every check again (422 if they fail one). The call then waits on, with a new digest to approve."
	Handle(r.api, op, func(ctx context.Context, caller countersign.Caller, in *struct {
		ByID
		Body Edit
	},
	) (Call, error) {
		arguments, err := in.Body.value()
		if err != nil {
			return Call{}, err
		}
		record, err := r.Gate.Edit(ctx, caller, in.ID, in.Body.Digest, arguments)
		return callOf(record), err
	})

	op = Op("POST /v1/approvals/{id}/withdraw", "withdrawApproval", "Decline a call that is approved and has not started")
	op.Description = "409 for a call in any other state. Repeating it changes nothing."
	Handle(r.api, op, func(ctx context.Context, caller countersign.Caller, in *struct {
		ByID
		Body Withdrawal
	},
	) (Call, error) {
		record, err := r.Gate.Withdraw(ctx, caller, in.ID, in.Body.Reason)
		return callOf(record), err
	})

	Handle(r.api, Op("POST /v1/approvals/{id}/settle", "settleCall", "Say whether a call with an unknown outcome took effect"),
		func(ctx context.Context, caller countersign.Caller, in *struct {
			ByID
			Body Finding
		},
		) (Call, error) {
			record, err := r.Gate.Settle(ctx, caller, in.ID, in.Body.TookEffect, in.Body.Reason)
			return callOf(record), err
		})
}

func (r routes) getCall(ctx context.Context, caller countersign.Caller, in *Waiting) (Call, error) {
	wait, err := in.wait()
	if err != nil {
		return Call{}, err
	}
	record, err := r.Gate.Record(ctx, caller, in.ID, wait)
	if err != nil {
		return Call{}, err
	}
	call := callOf(record)
	if record.Status == countersign.Running {
		stored, err := r.Store.Call(ctx, record.ID)
		if err != nil {
			return Call{}, err
		}
		call.Withdrawable = stored != nil && stored.Ready
	}
	// A call that named an unknown run has none.
	if run, err := r.Gate.Run(ctx, caller, record.Run); err == nil {
		call.UserRequest = run.Title
	}
	if tool, server, ok := r.Gate.Tool(record.Caller, record.Tool); ok && server == record.Server {
		call.ToolDescription = r.Gate.Scrub(tool.Description)
	}
	return call, nil
}
