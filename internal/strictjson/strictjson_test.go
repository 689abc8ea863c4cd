package strictjson_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

func TestAmbiguousJSONIsRefused(t *testing.T) {
	for _, c := range []struct{ in, want string }{
		{`{"to":"a","to":"b"}`, `duplicate key "to"`},
		{`{"a":[{"to":1,"t\u006f":2}]}`, `duplicate key "to" at "/a/0"`},
		{"{\"a\":\"\xff\"}", `at "/a"`},
		{`{"a":"\ud800 and more"}`, "surrogate"},
		{`{} {}`, "after the JSON value"},
		{`{"a":1,}`, "invalid JSON"},
		{`{"a":`, "cut short"},
		{``, "empty"},
		{`[]`, "got array, want a JSON object"},
		{`null`, "got null"},
		{`{"a":1e999999999}`, `out of range at "/a"`},
		{`{"a":1e-99999999999999999999999}`, "out of range"},
		{`{"a":1E-401}`, "out of range"},
		{`{"a":[` + strings.Repeat("0,", strictjson.MaxValues) + `0]}`, "more than 1000000 values"},
		{`{"a":` + strings.Repeat("9", 500) + `}`, "out of range"},
		{`{"a":` + strings.Repeat("[", 64), "more than 64 levels"},
	} {
		if _, err := strictjson.Object([]byte(c.in)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Object(%.40q) = %v, want %q", c.in, err, c.want)
		}
	}
}

func TestNumbersStayExact(t *testing.T) {
	got, err := strictjson.Object([]byte(`{"id":9007199254740993}`))
	if err != nil || got["id"] != json.Number("9007199254740993") {
		t.Fatal(got, err)
	}
}

func TestSumFollowsTheValueNotItsSpelling(t *testing.T) {
	long := strings.Repeat("x", 5000)
	seen := map[[32]byte]string{}
	for _, same := range [][]string{
		{`1`, `1.0`, `10e-1`, `0.1E+1`}, {`-1`}, {`10`, `1e1`}, {`0`, `-0`, `0.0e5`}, {`"1"`},
		{`9007199254740993`}, {`9007199254740992`}, {`true`}, {`"true"`}, {`null`}, {`""`}, {`[]`}, {`{}`},
		{`{"a":1,"b":"é"}`, `{ "b":"\u00e9", "a":1 }`}, {`["ab","c"]`}, {`["a","bc"]`}, {`[["a"],"b"]`}, {`[["a","b"]]`},
		{`"` + long + `"`}, {`"` + long + `y"`}, {`"y` + long + `"`}, {`[1,"` + long + `"]`}, {`[2,"` + long + `"]`},
		{`false`}, {`[0,1]`}, {`[1,0]`}, {`[null,1]`}, {`[1,null]`}, {`{"a":1}`}, {`{"a":2}`}, {`{"b":1}`}, {`[{},1]`}, {`[1,{}]`},
	} {
		var first [32]byte
		for i, in := range same {
			v, err := strictjson.Value([]byte(in))
			if err != nil {
				t.Fatal(err)
			}
			if sum := strictjson.Sum(v); i == 0 {
				first = sum
			} else if sum != first {
				t.Errorf("%s and %s differ", same[0], in)
			}
		}
		if other, ok := seen[first]; ok {
			t.Errorf("%.20s and %.20s collide", other, same[0])
		}
		seen[first] = same[0]
	}
	if seen[strictjson.Sum(10)] != `10` || strictjson.Sum([]string{"a"}) == strictjson.Sum([]string{"b"}) {
		t.Error("Go's own values are not told apart")
	}
}

func TestEditsKeepWhatTheyDoNotTouch(t *testing.T) {
	m, err := strictjson.Split([]byte("{ \"z\":1.50, \"t\":\"\\ud800\xff\", \"a\":{\"k\":1,\"k\":2}, \"gone\":0}"))
	if err != nil {
		t.Fatal(err)
	}
	got := string(m.Delete("gone").Set("z", []byte("2")).Set("new", nil).Append(nil))
	if want := "{\"z\":2,\"t\":\"\\ud800\xff\",\"a\":{\"k\":1,\"k\":2},\"new\":null}"; got != want {
		t.Errorf("got %s", got)
	}
	if string(m.Get("z")) != "1.50" || len(m) != 4 || m.Text("t") != "\ufffd\ufffd" || m.Text("z") != "" {
		t.Errorf("members are now %q", m)
	}
	for _, bad := range []string{`{"a":1,"\u0061":2}`, `{"a":[1,]}`, `[]`, `{}x`, ``} {
		if _, err := strictjson.Split([]byte(bad)); err == nil {
			t.Errorf("Split(%s) succeeded", bad)
		}
	}
}

// FuzzAgreesWithStandardLibrary holds every reader to encoding/json's view of the same bytes.
func FuzzAgreesWithStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		`{"a": [1, 2.5e3, "x\\\" y", {"b": null}], "c": true}`, ` [ "\\\\", "\ud83d\ude00", -0.1E-2 ] `, `"a\n"`, `"a"b"`,
		`{"a":"\ud800"}`, "[\"\xff\"]", `[01]`, `{"a" 1}`, `[1,,2]`, `["\x"]`, "[\"a\tb\"]", `[tru]`, `{"a":{"b":1]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(agrees)
}

func TestEveryCutOrChangeOfOneByteIsJudgedRight(t *testing.T) {
	const text = `{"a":[-0.5e+1,true,null,"\u00e9\n"],"b":{"c":[]},"d":"x"}`
	for _, whole := range []string{text, "[" + text + "]", `"x"`} {
		for i := range len(whole) {
			agrees(t, slices.Clip([]byte(whole[:i])))
			for _, other := range []string{"", "x", "0", `"`, ",", ":", "}", "]", "\xff"} {
				agrees(t, slices.Clip([]byte(whole[:i]+other+whole[i+1:])))
			}
		}
	}
}

func agrees(t *testing.T, data []byte) {
	before, valid := bytes.Clone(data), json.Valid(data)
	members, splitErr := strictjson.Split(data)
	elements, elementsErr := strictjson.Elements(data)
	got, valueErr := strictjson.Value(data)
	text, isText := strictjson.Unquote(data)
	compact := strictjson.Compact(data)
	if !bytes.Equal(before, data) {
		t.Fatal("the input changed")
	}
	if !valid {
		if splitErr == nil || elementsErr == nil || valueErr == nil || isText {
			t.Fatal("invalid JSON was accepted")
		}
		return
	}
	if strict := jsontext.Value(data).IsValid(); strict != (valueErr == nil) && (!strict || !overLimit(valueErr)) {
		t.Fatalf("Value: %v, though strictly valid is %v", valueErr, strict)
	}
	want := decode(t, data)
	var wantCompact bytes.Buffer
	if err := json.Compact(&wantCompact, data); err != nil || !bytes.Equal(compact, wantCompact.Bytes()) {
		t.Fatalf("Compact = %s", compact)
	}
	if valueErr == nil && !reflect.DeepEqual(got, want) || isText && text != want {
		t.Fatalf("got %#v and %q, want %#v", got, text, want)
	}
	switch want.(type) {
	case map[string]any:
		if splitErr != nil && strings.Contains(splitErr.Error(), "duplicate") {
			return
		}
		if splitErr != nil || !reflect.DeepEqual(decode(t, members.Append(nil)), want) {
			t.Fatalf("Split = %q, %v", members, splitErr)
		}
	case []any:
		if elementsErr != nil || !reflect.DeepEqual(decode(t, strictjson.Array(nil, elements)), want) {
			t.Fatalf("Elements = %q, %v", elements, elementsErr)
		}
	}
}

func overLimit(err error) bool {
	return strings.Contains(err.Error(), "out of range") || strings.Contains(err.Error(), "levels deep")
}

func decode(t *testing.T, data []byte) (v any) {
	t.Helper()
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	if err := d.Decode(&v); err != nil {
		t.Fatal(err)
	}
	return v
}

func TestEveryByteIsJudgedRightAtEveryPlaceInAString(t *testing.T) {
	for c := range 256 {
		for place := range 40 {
			data := []byte(`["` + strings.Repeat("n", 40) + `"]`)
			data[2+place] = byte(c)
			if _, err := strictjson.Elements(data); (err == nil) != json.Valid(data) {
				t.Fatalf("%q: %v", data, err)
			}
		}
	}
}

func BenchmarkRead(b *testing.B) {
	for name, unit := range map[string]string{"prose": "Plain words, one after another. ", "escaped": `{"id":1,"name":"Ann"}` + "\n", "greek": "Μια απλή πρόταση. "} {
		data := append(strictjson.Quote([]byte(`{"text":`), strings.Repeat(unit, 64<<10/len(unit))), '}')
		for step, read := range map[string]func() error{
			"split":  func() error { _, err := strictjson.Split(data); return err },
			"object": func() error { _, err := strictjson.Object(data); return err },
		} {
			b.Run(step+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(len(data)))
				for b.Loop() {
					if err := read(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
