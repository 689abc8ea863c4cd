package countersign

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// The gate's own tools give a model what other callers have as methods.
const (
	previewTool = "countersign_preview"
	resultTool  = "countersign_result"
)

func (g *Gate) registerOwnTools() error {
	tools := []*tool{{own: g.servePreview, Tool: Tool{
		Name:        previewTool,
		Description: "Shows what a call to another tool would change, without running it or asking anyone. Use it to check a risky call first.",
		InputSchema: json.RawMessage(`{"type":"object","required":["tool","arguments"],"properties":{` +
			`"tool":{"type":"string","maxLength":256,"description":"The tool to preview."},` +
			`"arguments":{"type":"object","additionalProperties":true,"description":"The arguments that you would give it."}}}`),
	}}, {own: g.serveResult, Tool: Tool{
		Name:        resultTool,
		Description: "Returns the result of an earlier call by its id. Use it to read on in a result that was cut, or to learn what became of a pending call.",
		InputSchema: json.RawMessage(`{"type":"object","required":["call"],"properties":{` +
			`"call":{"type":"string","maxLength":128,"description":"The call's id."},` +
			`"offset":{"type":"integer","minimum":0,"maximum":1073741824,"description":"Where to read on, from the notice of the cut."}}}`),
	}}}
	for _, t := range tools {
		t.Risk, t.Trusted = Read, true
		if err := t.compile(); err != nil {
			return err
		}
	}
	return g.registry.add(tools)
}

func (g *Gate) servePreview(ctx context.Context, a *attempt) (Result, error) {
	members, err := strictjson.Split(a.raw)
	if err != nil {
		return Result{}, err
	}
	if t := g.registry.find(members.Text("tool")); t != nil && t.own != nil {
		a.refuse(Invalid, kindPreview, t.Name+" has no preview")
		return a.recordRefusal(ctx)
	}
	call := a.call
	call.Tool, call.Arguments, call.Preview = members.Text("tool"), members.Get("arguments"), true
	return g.Call(ctx, a.rec.Caller, call)
}

func (g *Gate) serveResult(ctx context.Context, a *attempt) (Result, error) {
	id, _ := a.in.Args["call"].(string)
	number, _ := a.in.Args["offset"].(json.Number)
	offset, _ := number.Float64() // the schema has bounded it, or it is absent
	rec, err := g.callOf(ctx, a.rec.Caller, id)
	if errors.Is(err, ErrNotFound) {
		a.refuse(Invalid, "validation", "you have made no call with that id")
		return a.recordRefusal(ctx)
	}
	if err == nil {
		err = g.store.Update(ctx, nil, func(tx ledger.Tx) error {
			tx.Append(g.entry(audit.EventJoin, rec))
			return nil
		})
	}
	if err != nil {
		return Result{}, err
	}
	if offset == 0 || rec.Result == nil {
		a.joined, a.tool = rec, nil
		return a.answer(ctx)
	}
	res, err := g.collect(ctx, a.rec.Caller, a.rec.Run, rec, nil)
	if err != nil {
		return Result{}, err
	}
	res.Result = g.page(rec, rec.Result, int(offset))
	return a.deliver(res, nil)
}
