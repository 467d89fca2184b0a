package assert_test

import (
	"testing"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestCompareJSONSubset(t *testing.T) {
	const actual = `{"id": 9007199254740993, "rows": [{"a": 1, "b": null}], "name": "1"}`
	assert.NoError(t, assert.CompareJSONSubset(actual, `{"rows":[{"b":null}],"id":9007199254740993}`))
	for expected, difference := range map[string]string{
		`{"id":9007199254740992}`: "$.id: got",
		`{"name":1}`:              "$.name: got",
		`{"rows":[]}`:             "array of length 0",
		`{"rows":[{"c":null}]}`:   "$.rows[0].c: missing",
		`{"rows":{}}`:             "expected an object",
		`{"rows":1}`:              "$.rows: got",
		`{} {}`:                   "invalid JSON",
	} {
		assert.ErrorContains(t, assert.CompareJSONSubset(actual, expected), difference)
	}
}
