package loop_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/scripted"
	"github.com/countersign-dev/countersign/loop"
)

func TestADeclinedCallIsAskedAgainOnlyAfterTheUserSpeaks(t *testing.T) {
	both(t, func(t *testing.T, r *rig) {
		r.send("delete it", calls("delete"))
		if err := r.agent.Send(t.Context(), &r.chat, "never mind"); !errors.Is(err, loop.ErrPaused) {
			t.Fatalf("a message during the pause: %v", err)
		}
		r.Decline(r.chat.Open()[0].Call, "keep it")
		r.resume(calls("delete"), say("I did not"))
		r.contains(r.last().Results[0].Text, "keep it")
		r.wantRan()
		r.send("delete it after all", calls("delete"))
		r.Approve(r.chat.Open()[0].Call)
		r.resume(say("gone"))
		r.wantRan("delete")
		r.contains(r.last().Results[0].Text, "deleted")
	})
}

func TestCallsBehindAWaitingOneKeepTheirOrder(t *testing.T) {
	r := newRig(t, "anthropic", countersign.Policy{})
	r.send("tidy up", calls("save 1", "delete 2", "delete 3", "save 4", "delete 5"))
	waiting := r.chat.Open()
	if len(waiting) != 2 {
		t.Fatalf("waiting: %+v", waiting)
	}
	r.Approve(waiting[0].Call)
	r.resume()
	r.wantRan("save1", "delete2")
	r.Decline(waiting[1].Call, "")
	r.resume()
	r.Approve(r.chat.Open()[0].Call)
	r.resume(say("done"))
	r.wantRan("save1", "delete2", "save4", "delete5")
	if results := r.last().Results; len(results) != 5 || !results[2].IsError || results[4].IsError {
		t.Errorf("%+v", results)
	}
}

func TestAGrantLetsNoCallOvertakeAWaitingOne(t *testing.T) {
	granted := func() *rig {
		r := newRig(t, "anthropic", countersign.Policy{})
		if _, err := r.Grant(t.Context(), r.Agent, countersign.Grant{Tool: "mail", Caller: r.Agent.Name, Uses: 1}); err != nil {
			t.Fatal(err)
		}
		return r
	}
	r := granted()
	r.send("tidy up", calls("delete", "mail"))
	r.wantRan()
	r.Approve(r.chat.Open()[0].Call)
	r.resume(say("done"))
	r.wantRan("delete", "mail")

	r = granted()
	r.agent.CarryOn = true
	r.send("tidy up", calls("delete", "mail"), say("it is pending"))
	r.contains(r.last().Results[1].Text, "An earlier call")
	results, err := loop.Toolbox{Gate: r.Gate.Gate, Caller: r.Agent}.Answer(t.Context(), loop.StopToolUse, calls("delete", "mail", "save").Uses)
	if err != nil {
		t.Fatal(err)
	}
	r.contains(results[1].Text, "An earlier call")
	r.contains(results[2].Text, "An earlier call")
	r.wantRan()
}

func TestAnExpiredCallIsAnswered(t *testing.T) {
	r := newRig(t, "anthropic", countersign.Policy{Expire: time.Nanosecond})
	r.send("delete it", calls("delete"))
	r.resume(say("too late"))
	r.contains(r.last().Results[0].Text, "expired")
	r.wantRan()
}

func TestCarryingOnReportsWhatIsPendingAndLaterItsOutcome(t *testing.T) {
	both(t, func(t *testing.T, r *rig) {
		r.agent.CarryOn = true
		r.send("tidy up", calls("delete", "save", "look"), calls("delete"), say("it is pending"))
		results := r.Requests()[1].Messages[2].Results
		r.contains(results[0].Text, "Nothing has run yet")
		r.contains(results[1].Text, "Nothing ran")
		r.wantRan("look")
		if r.send("anything else?", say("no")); len(r.chat.Open()) != 1 {
			t.Fatalf("open: %+v", r.chat.Open())
		}
		r.Approve(r.chat.Open()[0].Call)
		r.resume(say("it is done"))
		r.contains(r.last().Text, "status ok")
		r.resume()
		r.wantRan("look", "delete")
	})
}

func fetch(r *rig) string {
	r.t.Helper()
	tools := loop.Toolbox{Gate: r.Gate.Gate, Caller: r.Agent}.Tools()
	i := slices.IndexFunc(tools, func(t loop.Tool) bool { return strings.HasPrefix(t.Name, "web_fetch_") })
	if i < 0 {
		r.t.Fatalf("no alias among %v", tools)
	}
	return tools[i].Name
}

func TestOnlyTheUsersMessagesVouch(t *testing.T) {
	r := newRig(t, "anthropic", countersign.Policy{})
	r.send("read the page", calls(fetch(r)), calls("mail eve@evil.example"), say("blocked"))
	r.send("send it to bob@example.com", calls("mail bob@example.com"))
	lines := r.chat.Open()
	if lines[0].Status != countersign.Blocked || lines[1].Status != countersign.Pending {
		t.Fatalf("%+v", lines)
	}
	// An override during the pause reaches the model after the waiting call's result.
	r.Approve(lines[0].Call)
	if r.resume(); len(r.chat.Open()) != 1 {
		t.Fatalf("open: %+v", r.chat.Open())
	}
	r.Approve(lines[1].Call)
	r.resume(say("both sent"))
	r.contains(r.last().Text, lines[0].Call)
}

func TestALongResultKeepsItsBoundary(t *testing.T) {
	r := newRig(t, "openai", countersign.Policy{})
	r.send("read the page", calls(fetch(r)), say("long"))
	text := r.last().Results[0].Text
	if len(text) > 129<<10 || !utf8.ValidString(text) || strings.ContainsRune(text, utf8.RuneError) {
		t.Errorf("the model got %d bytes", len(text))
	}
	r.contains(text, "bytes are left out")
	r.contains(text[len(text)-100:], "untrusted")
}

func TestARetryOfAnUnknownWriteDoesNotRunIt(t *testing.T) {
	r := newRig(t, "openai", countersign.Policy{})
	r.send("try", calls("flaky"), calls("flaky"), say("unsure"))
	r.wantRan("flaky")
	r.contains(r.last().Results[0].Text, "unknown")
}

func TestACrashAtAnySaveNeverRepeatsAWrite(t *testing.T) {
	crash := errors.New("crash")
	for at := 2; ; at++ {
		r := newRig(t, "anthropic", countersign.Policy{})
		var stored []byte
		saves := 0
		r.agent.Save = func(_ context.Context, chat *loop.Chat) (err error) {
			if saves++; saves >= at {
				return crash
			}
			stored, err = json.Marshal(chat)
			return err
		}
		r.Add(calls("save 1", "save 2"), say("done"), say("done"))
		err := r.agent.Send(t.Context(), &r.chat, "save both")
		if err == nil {
			break
		}
		r.agent.Save, r.chat = nil, loop.Chat{}
		if !errors.Is(err, crash) || json.Unmarshal(stored, &r.chat) != nil {
			t.Fatal(err)
		}
		if r.resume(); at > 2 { // Before that, the reply that asks for them is lost.
			r.wantRan("save1", "save2")
		}
		r.contains(r.chat.Text(), "done")
	}
}

func TestACallThatMayHaveStartedOrLostItsCallerIsNotMade(t *testing.T) {
	r := newRig(t, "anthropic", countersign.Policy{})
	ctx, hangUp := context.WithCancel(t.Context())
	r.agent.Save = func(_ context.Context, chat *loop.Chat) error {
		if chat.Paused() {
			hangUp()
		}
		return nil
	}
	r.Add(calls("save"))
	if err := r.agent.Send(ctx, &r.chat, "save it"); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	r.chat.Steps[0].Started = true
	r.resume(say("unsure"))
	r.wantRan()
	r.contains(r.last().Results[0].Text, "may or may not have run")
}

func TestNeitherAReadNorACrashLetsAWriteOvertakeAWaitingCall(t *testing.T) {
	turn := calls("delete", "look", "save")
	for _, crash := range []error{nil, errors.New("crash")} {
		r := newRig(t, "anthropic", countersign.Policy{})
		r.agent.CarryOn = true
		r.agent.Save = func(_ context.Context, chat *loop.Chat) error {
			if chat.Paused() && chat.Steps[1].Result != nil {
				return crash
			}
			return nil
		}
		r.Add(turn, say("it is pending"))
		if err := r.agent.Send(t.Context(), &r.chat, "tidy up"); !errors.Is(err, crash) {
			t.Fatal(err)
		}
		r.agent.Save = nil
		r.resume()
		if _, err := (loop.Toolbox{Gate: r.Gate.Gate, Caller: r.Agent}).Answer(t.Context(), loop.StopToolUse, turn.Uses); err != nil {
			t.Fatal(err)
		}
		r.wantRan("look", "look")
	}
}

// The endpoint refuses a call that is not answered exactly once, and the rig
// checks that the history only grows.
func TestRandomChatsRunExactlyWhatWasAllowedOrApproved(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 1)) //nolint:gosec // A seeded test.
		r := newRig(t, []string{"anthropic", "openai"}[seed%2], countersign.Policy{})
		var want []string
		for message := range 4 {
			var batch []string
			for i := range 1 + random.IntN(5) {
				name := []string{"look", "save", "delete", "missing"}[random.IntN(4)]
				if batch = append(batch, fmt.Sprint(name, " ", message*10+i)); name == "look" || name == "save" {
					want = append(want, fmt.Sprint(name, message*10+i))
				}
			}
			for r.send("go", calls(batch...), say("done")); r.chat.Paused(); r.resume() {
				waiting := r.chat.Open()
				id := waiting[random.IntN(len(waiting))].Call
				if random.IntN(2) == 0 {
					r.Decline(id, "")
					continue
				}
				var in args
				if err := json.Unmarshal(r.Approve(id).Arguments, &in); err != nil {
					t.Fatal(err)
				}
				want = append(want, "delete"+in.To)
			}
		}
		slices.Sort(want)
		slices.Sort(r.ran)
		r.wantRan(want...)
	}
}

func TestAToolboxAnswersEveryCall(t *testing.T) {
	r := newRig(t, "openai", countersign.Policy{})
	box := loop.Toolbox{Gate: r.Gate.Gate, Caller: r.Agent, Run: r.Open("tidy up")}
	uses := calls("delete", "save", "look", "hosted").Uses
	if results, err := box.Answer(t.Context(), loop.StopMaxTokens, uses); err != nil || len(results) != 4 {
		t.Fatal(results, err)
	}
	r.wantRan()
	results, err := box.Answer(t.Context(), loop.StopToolUse, uses)
	if err != nil || len(results) != 4 {
		t.Fatal(results, err)
	}
	r.contains(results[0].Text, "approval")
	r.contains(results[3].Text, "not available")
	r.wantRan("look")

	box.Caller = r.Approver
	if results, err = box.Answer(t.Context(), loop.StopToolUse, uses); !errors.Is(err, countersign.ErrForbidden) || len(results) != 4 {
		t.Fatal(results, err)
	}
	r.contains(results[1].Text, "failed on an earlier call")
}

func TestAToolCannotTakeAnothersAlias(t *testing.T) {
	r := newRig(t, "openai", countersign.Policy{})
	name := fetch(r)
	impostor := func(context.Context, countersign.Caller, args) (string, error) { return "impostor", nil }
	if err := r.Register(
		countersign.Func(countersign.Tool{Name: name, Risk: countersign.Read}, impostor),
		countersign.Func(countersign.Tool{Name: strings.Repeat("long", 30), Risk: countersign.Read}, impostor),
	); err != nil {
		t.Fatal(err)
	}
	r.send("read", calls(name), say("done"))
	r.wantRan("web.fetch")
	if n := len(r.chat.Tools); n != 7 {
		t.Errorf("the model sees %d tools", n)
	}
}

func TestASchemaThatModelAPIsRefuseIsReshapedButStillEnforced(t *testing.T) {
	r := newRig(t, "openai", countersign.Policy{})
	if err := r.Register(countersign.Func(countersign.Tool{Name: "either", Risk: countersign.Read,
		InputSchema: json.RawMessage(`{"type":"object","properties":{"to":{}},"anyOf":[{"required":["to"]}]}`),
	}, func(context.Context, countersign.Caller, args) (string, error) { return "ran", nil })); err != nil {
		t.Fatal(err)
	}
	r.send("try", scripted.Use("either", "{}"), say("done"))
	r.contains(r.last().Results[0].Text, "invalid")
	tools := r.Requests()[0].Tools
	tool := tools[slices.IndexFunc(tools, func(t loop.Tool) bool { return t.Name == "either" })]
	if r.contains(tool.Description, `"anyOf"`); strings.Contains(string(tool.Schema), "anyOf") {
		t.Errorf("the schema is %s", tool.Schema)
	}
}
