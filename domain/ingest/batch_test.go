package ingest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
)

const (
	first  = `{"type":"a.b","data":{"s":"}\"{\\","l":[{},{}]}}`
	second = `{"type":"c.d","data":{}}`
	bom    = "\xef\xbb\xbf"
)

// split lists a stream's items as "line:raw", and then its error.
func split(r io.Reader) (out []string) {
	for item, err := range ingest.Split(r) {
		if err != nil {
			return append(out, err.Error())
		}
		out = append(out, fmt.Sprintf("%d:%s", item.Line, item.Raw))
	}
	return out
}

func TestBatchesAsPeopleSaveThem(t *testing.T) {
	for in, lines := range map[string][2]int{
		first + "\n" + second:                               {1, 2},
		bom + "\r\n" + first + "\r\n\r\n" + second + "\r\n": {2, 4},
		bom + first + "\n" + bom + second:                   {1, 2},
		"[" + first + "," + second + "]":                    {1, 1},
		bom + "[\n  " + first + ",\n  " + second + "\n]\n":  {2, 3},
		"[" + first + "]\n[" + second + "]":                 {1, 2},
	} {
		drafts, err := builtin.ParseBatch([]byte(in))
		if err != nil || len(drafts) != 2 || drafts[0].Type != "a.b" || drafts[1].Type != "c.d" {
			t.Errorf("%q: got %+v, %v", in, drafts, err)
		}
		expected := []string{fmt.Sprint(lines[0], ":", first), fmt.Sprint(lines[1], ":", second)}
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(in)
		for _, stream := range []string{in, utf16} {
			if got := split(iotest.OneByteReader(strings.NewReader(stream))); !slices.Equal(got, expected) {
				t.Errorf("%q: got %q", stream, got)
			}
		}
	}
}

func TestBatchErrorsNameTheItemAndLine(t *testing.T) {
	const pretty = "{\n \"type\": \"a.b\",\n \"data\":\n {}\n}\n"
	many := strings.Repeat(second+"\n", 20_000)
	for _, c := range []struct{ in, field, detail string }{
		{" \n", "", "empty"},
		{"[]", "", "empty"},
		{"[" + first, "", "closing bracket"},
		{pretty + `{"type":"x y","data":{}}`, "events[1].type", `"invoice.paid" (item 2, line 6)`},
		{first + "\n" + `{"type":"a.b","data":{}` + "\n" + many, "events[1]", "too early; look for a missing quote, brace or bracket (item 2, line 2)"},
		{first + "\n" + `{"type":"a.` + "\n" + many, "events[1].type", "(item 2, line 2)"},
		{first + ",\n" + second, "events[1]", "no commas"},
		{"[" + first + ",]", "events[1]", "ends in a comma"},
		{"[" + first + second + "]", "events[1]", "expected a comma"},
		{"[" + first + ",\n7]", "events[1]", "(item 2, line 2)"},
		{"type,data\n", "events[0]", "JSON object"},
	} {
		_, err := builtin.ParseBatch([]byte(c.in))
		assertError(t, err, domain.Invalid, c.field, c.detail)
	}
}

func TestBatchLimits(t *testing.T) {
	full := strings.Repeat(second+"\n", domain.MaxBatchEvents)
	if drafts, err := builtin.ParseBatch([]byte(full)); err != nil || len(drafts) != domain.MaxBatchEvents {
		t.Errorf("got %d, %v", len(drafts), err)
	}
	_, err := builtin.ParseBatch([]byte(full + second))
	assertError(t, err, domain.TooLarge, "", "1000 events")
	_, err = builtin.ParseBatch(withData("a.b", dataOfSize(1<<20)))
	assertError(t, err, domain.TooLarge, "events[0].data", "256 KiB")
}

func TestSplitHoldsOneItemAtATime(t *testing.T) {
	largest := string(withData("a.b", dataOfSize(domain.MaxEventBytes)))
	in := strings.NewReader(largest + strings.Repeat("\n", 1<<20) + `{"a":"` + strings.Repeat("x", 8<<20))
	got := split(in)
	if len(got) != 2 || got[0] != "1:"+largest || !strings.Contains(got[1], "(item 2, line 1048577)") || in.Len() < 7<<20 {
		t.Errorf("got %.200q with %d bytes unread", got, in.Len())
	}
}

func TestSplitYieldsAnItemBeforeReadingOn(t *testing.T) {
	got := split(io.MultiReader(strings.NewReader(second), iotest.ErrReader(errors.New("broken pipe"))))
	if !slices.Equal(got, []string{"1:" + second, "broken pipe"}) {
		t.Errorf("got %q", got)
	}
}

func FuzzSplit(f *testing.F) {
	f.Add("[" + first + ",\n" + second + "]")
	f.Add(bom + first + "\r\n" + bom + `{"a":"\`)
	f.Fuzz(func(t *testing.T, in string) {
		whole := split(strings.NewReader(in))
		if piecemeal := split(iotest.OneByteReader(strings.NewReader(in))); !slices.Equal(whole, piecemeal) {
			t.Fatalf("read whole: %q; by the byte: %q", whole, piecemeal)
		}
		var items []json.RawMessage
		if json.Unmarshal([]byte(in), &items) != nil {
			return
		}
		for i, item := range items {
			if item[0] != '{' {
				return
			}
			if _, raw, _ := strings.Cut(whole[i], ":"); raw != string(item) {
				t.Fatalf("item %d is %q, expected %q", i, raw, item)
			}
		}
	})
}
