package countersign_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	cs "github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
)

// many joins n texts, in each of which # stands for its number.
func many(n int, text, between string) string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = strings.ReplaceAll(text, "#", fmt.Sprint(i))
	}
	return strings.Join(texts, between)
}

// allocated returns the bytes that f allocates. No test may run beside it.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestTenTimesTheInputCostsAboutTenTimesAsMuch(t *testing.T) {
	var result string
	answering := spy{answer: func(context.Context, cs.Request) (cs.Output, error) { return cs.Output{Result: []byte(result)}, nil }}
	g := gatetest.New(t, cs.Policy{}, page, new(spy).tool(save), new(spy).tool(send),
		new(spy).tool(cs.Tool{Name: "sh", Shell: "script", Risk: cs.Read}), answering.tool(cs.Tool{Name: "fetch", Risk: cs.Read}))
	calling := func(status cs.Status, tool, around, each, between string) func(int) {
		return func(n int) {
			run := g.Open("look around")
			g.Want(cs.OK, run, "page", `{}`)
			g.Want(status, run, tool, fmt.Sprintf(around, many(n, each, between)))
		}
	}
	returning := func(around, each, between string) func(int) {
		return func(n int) {
			result = fmt.Sprintf(around, many(n, each, between))
			g.Want(cs.OK, "", "fetch", `{}`)
		}
	}
	diffing := func(before, after string) func(int) {
		return func(n int) { cs.Diff("file", many(n, before, "\n"), many(n, after, "\n")) }
	}
	const text = `{"content":[{"type":"text","text":"%s"}]}`
	for _, c := range []struct {
		name  string
		usual int
		job   func(n int)
	}{
		{"members", 2000, calling(cs.OK, "save", `{%s}`, `"k#":#`, ",")},
		{"paths", 200, calling(cs.OK, "save", `{"paths":[%s]}`, `"/absent/#/file"`, ",")},
		{"folders of one path", 150, calling(cs.OK, "save", `{"path":"/absent/%s"}`, `d`, "/")},
		{"destinations", 200, calling(cs.Blocked, "send", `{"to":[%s]}`, `"p#@example.com"`, ",")},
		{"addresses in one destination", 200, calling(cs.Blocked, "send", `{"to":"%s"}`, `p#@example.com`, ", ")},
		{"commands", 200, calling(cs.OK, "sh", `{"script":"%s"}`, `cat file#`, `\n`)},
		{"assignments", 200, calling(cs.OK, "sh", `{"script":"%s"}`, `v=#; echo $v`, `\n`)},
		{"stages of a pipe", 5, calling(cs.OK, "sh", `{"script":"%s"}`, `sort`, ` | `)},
		{"words of a command", 200, calling(cs.OK, "sh", `{"script":"cat %s"}`, `file#`, ` `)},
		{"content blocks", 1000, returning(`{"content":[%s]}`, `{"type":"text","text":"line #"}`, ",")},
		{"links in a result", 1000, returning(text, `https://example.com/#`, " ")},
		{"secrets in a result", 500, returning(text, "gh"+"p_"+strings.Repeat("Fake", 8)+"0000#", " ")},
		{"a diff that changes every line", 1000, diffing("old line #", "# is new")},
		{"a diff of one long line", 2000, func(n int) { cs.Diff("file", many(n, "a#", " "), many(n, "#b", " ")) }},
	} {
		c.job(1) // what is set up on first use does not count
		usual := allocated(func() { c.job(c.usual) })
		large := allocated(func() { c.job(10 * c.usual) })
		if large > 20*usual {
			t.Errorf("%s: %d cost %d KiB, and ten times as many %d KiB", c.name, c.usual, usual>>10, large>>10)
		}
	}
}

func TestADiffOfMillionsOfLinesCostsLittleAndStillFollowsItsTarget(t *testing.T) {
	before, after := strings.Repeat("a\n", 1<<20), strings.Repeat("b\n", 1<<20)
	var preview string
	if cost := allocated(func() { preview = cs.Diff("file", before, after) }); cost > 32<<20 {
		t.Errorf("it cost %d MiB", cost>>20)
	}
	equal(t, strings.HasSuffix(preview, after), true)
	equal(t, preview == cs.Diff("file", "c"+before[1:], after), false)
}
