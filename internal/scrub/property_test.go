package scrub

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
)

// spell writes text as a JSON string in which about one character in every is
// escaped without need.
func spell(t *testing.T, random *rand.Rand, text string, every int) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case random.IntN(every) == 0:
			out.WriteString(escapeAll(string(r)))
		case r == '"' || r == '\\' || r < ' ':
			quoted := encode(t, string(r))
			out.WriteString(quoted[1 : len(quoted)-1])
		default:
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}

func TestSpellingDoesNotChangeWhatIsMasked(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	all, known := samples(), map[string]string{}
	for _, value := range awkwardValues() {
		if value != mixed(40) {
			known[value] = value
			all = append(all, sample{kind: knownKind, secret: value})
		}
	}
	s := build(t, Options{Known: known})
	for range 400 {
		var text, want string
		for range 1 + random.IntN(3) {
			c := all[random.IntN(len(all))]
			filler := strings.Repeat([]string{"some words ", "слово ", `"a\b" `}[random.IntN(3)], random.IntN(70)) + "\n"
			text += filler + c.before + c.secret + c.after + "\n"
			want += filler + c.before + "<" + c.kind + ">" + c.after + "\n"
		}
		raw, depth := text, 1+random.IntN(3)
		for range depth {
			raw = spell(t, random, raw, []int{3, 40, 600}[random.IntN(3)])
		}
		out := s.JSON([]byte(raw))
		if again := s.JSON(out); !bytes.Equal(again, out) {
			t.Fatalf("not idempotent:\n%s\n%s", out, again)
		}
		got := string(out)
		for range depth {
			if err := json.Unmarshal([]byte(got), &got); err != nil {
				t.Fatalf("%v in %s", err, got)
			}
		}
		if brief(got) != want {
			t.Fatalf("depth %d\n got %q\nwant %q", depth, strings.Split(brief(got), "\n"), strings.Split(want, "\n"))
		}
	}
}

func FuzzScrub(f *testing.F) {
	for _, c := range samples() {
		f.Add(c.before+c.secret+c.after, "fake-value")
	}
	f.Add(`{"a\u0062cdefgh":[12345678,"\\u0061bcdefgh\/"]}`, "abcdefgh")
	f.Add(`[1234567890,"\ud83d\udd11"]`, "12345678")
	f.Fuzz(func(t *testing.T, input, value string) {
		s := knowing(t, value)
		once := s.Text(input)
		if twice := s.Text(once); twice != once {
			t.Errorf("not idempotent:\n%q\n%q", once, twice)
		}
		for _, raw := range []string{input, encode(t, input)} {
			if out := s.JSON([]byte(raw)); json.Valid([]byte(raw)) && !json.Valid(out) {
				t.Errorf("%s became invalid: %s", raw, out)
			}
		}
		value = strings.TrimSpace(strings.TrimPrefix(value, "\ufeff"))
		if len(value) >= minAnywhere && value == strings.ToValidUTF8(value, "") && !strings.Contains(once, placeholderPrefix) {
			if _, known, _ := s.Arguments([]byte(encode(t, input+value+input))); known == "" {
				t.Errorf("missed %q between two of %q", value, input)
			}
		}
	})
}
