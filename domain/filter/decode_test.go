package filter

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf8"
)

// convertNumbers replaces each json.Number with an int64 if it is one, and otherwise with a float64.
func convertNumbers(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			v[name] = convertNumbers(member)
		}
	case []any:
		for i := range v {
			v[i] = convertNumbers(v[i])
		}
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		f, _ := v.Float64()
		return f
	}
	return value
}

func FuzzDecodeDataAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		` {"a" : [1, -0, 1.0, 1e999, 9223372036854775808, true, false, null, [], {}], "a\n": "é\ud800\u00e9", "b": 1, "b": ""} `,
		`"text"`, `{"a":[1,`, `{1:2}`, `{"a"}`, `[}`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var expected any
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if decoder.Decode(&expected) != nil {
			expected = nil
		}
		if actual := decodeData(data, false); utf8.Valid(data) && !reflect.DeepEqual(actual, convertNumbers(expected)) {
			t.Fatalf("got %#v, expected %#v", actual, expected)
		}
	})
}
