package strictjson_test

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

func FuzzReopenAgreesWithSplit(f *testing.F) {
	for _, seed := range []string{
		`{}`, ` { "a" : 1 , "b":[1,{"c":"}"}],"d":"x\\" } `, `{"a\"b":":,","\u00e9":{"a":1,"a":2}}`,
		`{"a":1,"a":2}`, `[1]`, `{"a":"`, `{:}`, `{"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := strictjson.Reopen(data)
		want, wantErr := strictjson.Split(data)
		if wantErr == nil && (err != nil || !reflect.DeepEqual(got, want)) {
			t.Errorf("Reopen(%q) = %q, %v; want %q", data, got, err, want)
		}
	})
}

func TestALevelThatIsAmbiguousOrPastALimitIsNotOpened(t *testing.T) {
	members := func(n int) (text []byte) {
		for i := range n {
			text = append(strconv.AppendInt(append(text, '"'), int64(i), 36), `":0,`...)
		}
		return text
	}
	for _, c := range [][2]string{
		{`{"a":1,"\u0061":2}`, "duplicate"}, {fmt.Sprintf(`{%s"0":0}`, members(20)), "duplicate"}, {``, ""}, {`[1]`, "want a JSON object"},
		{fmt.Sprintf(`{%s"":0}`, members(strictjson.MaxEntries)), "entries"},
	} {
		for _, open := range []func([]byte) (strictjson.Members, error){strictjson.Split, strictjson.Reopen} {
			if _, err := open([]byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) {
				t.Errorf("%.30s: got %v, want %q", c[0], err, c[1])
			}
		}
	}
	for _, text := range []string{"[" + strings.Repeat("0,", 2*strictjson.MaxEntries) + "0]", strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001)} {
		if _, err := strictjson.Elements([]byte(text)); err == nil || text[1] == '0' && !strings.Contains(err.Error(), "entries") {
			t.Errorf("%.30s: got %v", text, err)
		}
	}
}
