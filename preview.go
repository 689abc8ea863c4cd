package countersign

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// maxPreviewBytes is as much of a preview as a person is shown. The digest
// covers all of it.
const maxPreviewBytes = 256 << 10

// preview finds out what the call would do, if a person will decide on it or it
// cannot be taken back. Without its preview such a call is refused.
func (a *attempt) preview(ctx context.Context) error {
	if a.refused() || a.previewed != "" || a.parent != nil || !a.tool.previews() || a.dryRun() {
		return nil
	}
	forPerson := a.rec.Verdict != Allow || a.approved != ""
	if !forPerson && !a.rec.Risk.NeedsAuthority() {
		return nil
	}
	b, text, err := a.takePreview(ctx, false)
	switch {
	case err != nil:
		return err
	case b != nil && b.rec.Status != OK && text == "":
		why := "its preview failed"
		if b.labelled() {
			why += "; ask for the preview (" + previewTool + ") to see the tool's error"
		} else {
			why += fmt.Sprintf(": %.1000s", resultText(b.result))
		}
		a.refuse(Denied, kindPreview, why)
	case b != nil:
		// The target counts too, since a diff shows only part of it.
		a.previewed = hashOf(text, resultText(b.result))
		if len(text) > maxPreviewBytes {
			text = fmt.Sprintf("%s\n[%d more bytes of this preview are not shown.]", strings.ToValidUTF8(text[:maxPreviewBytes], ""), len(text)-maxPreviewBytes)
		}
		a.rec.Preview = text
	}
	return nil
}

// labelled reports whether the model may see the call's result only together
// with a change to its run.
func (a *attempt) labelled() bool { return a.rec.Untrusted || a.rec.Confidential }

// takePreview returns the inner call that gave the preview, and its scrubbed
// text. The call is nil if a has been refused, and the text is empty if the
// tool failed.
func (a *attempt) takePreview(ctx context.Context, shown bool) (b *attempt, text string, err error) {
	t := a.tool
	if t.Preview == nil && !t.dryRuns() {
		if b, err = a.lookUp(ctx, kindPreview, t.target, shown); b == nil {
			return nil, "", err
		}
		if text, err = a.compare(b); err != nil {
			why := "its preview could not be evaluated"
			if shown || !b.labelled() { // the error may quote the result
				why += " (" + a.brief(err.Error()) + ")"
			}
			a.refuse(Denied, kindPreview, why)
			return nil, "", nil
		}
		return b, a.scrubber.Text(text), nil
	}

	arguments := a.raw
	standIn := t.standIn(func(ctx context.Context, req Request) (Output, error) {
		text, err := t.Preview(ctx, req)
		return Output{Text: text}, err
	})
	if t.UntrustedPreview {
		standIn.Trusted, standIn.trustedWhen = false, nil
	}
	if t.Preview == nil {
		members, err := strictjson.Split(a.raw)
		if err != nil {
			return nil, "", err
		}
		arguments, standIn.Run = members.Set(t.DryRun, []byte("true")).Append(nil), t.Run
		if shown {
			standIn.Destinations = t.Destinations
		}
	}
	if b, err = a.inner(ctx, kindPreview, standIn, arguments, shown); err != nil || !a.ran(b) {
		return nil, "", err
	}
	if b.rec.Status == OK {
		text = cmp.Or(resultText(b.result), "The tool's preview is empty.")
	}
	return b, text, nil
}

// compare turns the result of a preview's look-up into a diff.
func (a *attempt) compare(b *attempt) (string, error) {
	before, value := resultText(b.result), resultValue(b.result)
	if b.rec.Status != OK {
		if absent := a.tool.PreviewWith.Absent; absent == "" || !strings.Contains(before, absent) {
			return "", nil
		}
		before, value = "", nil
	}
	scrubbed, _ := strictjson.Object(a.scrubber.JSON(b.raw)) // without it the target has no name
	name := strings.Join(scalars(scrubbed), " ")
	if a.tool.target.then == nil {
		return fmt.Sprintf("%s, as it stands:\n%s", name, before), nil
	}
	after, err := a.tool.target.then.Value(a.with("result", value))
	if err != nil {
		return "", err
	}
	if text, ok := after.(string); ok {
		return Diff(name, before, a.scrubber.Text(text)), nil
	}
	fields, _ := after.(map[string]any)
	if object, ok := value.(map[string]any); ok && fields != nil {
		merged := maps.Clone(object)
		maps.Copy(merged, fields)
		after = merged
	}
	if value != nil {
		before = pretty(value)
	}
	return Diff(name, before, pretty(after)), nil
}

// previewForModel answers a call that asks only for its preview. What the
// policy would deny has none.
func (a *attempt) previewForModel(ctx context.Context) (Result, error) {
	if !a.tool.previews() {
		a.refuse(Invalid, kindPreview, a.rec.Tool+" has no preview")
	}
	if err := a.own(ctx); err != nil {
		return Result{}, err
	}
	if err := a.decide(ctx); err != nil {
		return Result{}, err
	}
	if a.refused() {
		return a.recordRefusal(ctx)
	}
	b, text, err := a.takePreview(ctx, true)
	if err != nil {
		return Result{}, err
	}
	if b == nil {
		return a.recordRefusal(ctx)
	}

	// The call ends as a read whose result is the preview, with the labels of b.
	out := Output{Text: text}
	if text == "" {
		out = Output{Result: b.result}
	}
	rec := &a.rec
	a.tool, a.in.Charges = a.tool.standIn(nil), nil
	rec.Kind, rec.Risk, rec.Hosted, rec.Advisory = kindPreview, Read, false, false
	rec.Decision, rec.Observed, rec.Epoch = policy.Decision{Verdict: Allow, Rule: kindPreview}, "", b.rec.Epoch
	rec.Untrusted, rec.Confidential, rec.Unvouching, rec.Fields = b.rec.Untrusted, b.rec.Confidential, true, nil
	if err := a.finish(ctx, out, nil, 0); err != nil {
		return Result{}, err
	}
	return a.deliver(a.released(), nil)
}
