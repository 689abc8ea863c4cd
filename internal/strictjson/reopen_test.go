package strictjson_test

import (
	"reflect"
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

func TestReopenRefusesDuplicateNames(t *testing.T) {
	if got, err := strictjson.Reopen([]byte(`{"a":1,"\u0061":2}`)); err == nil {
		t.Errorf("Reopen = %q, want an error", got)
	}
}
