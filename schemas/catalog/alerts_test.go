package catalog_test

import (
	"encoding/json"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/catalog"
)

func TestTheExhaustedExampleIsWhatHooklogSends(t *testing.T) {
	c := catalog.New(false, nil)
	listed, _ := c.Get(domain.TypeExhausted)
	var example domain.Exhausted
	if err := json.Unmarshal(listed.Example, &example); err != nil {
		t.Fatal(err)
	}
	data, err := json.Marshal(example)
	if err != nil {
		t.Fatal(err)
	}
	if err := c.Validate(domain.Event{Type: domain.TypeExhausted, Data: data}); err != nil {
		t.Errorf("%s does not fit the schema: %v", data, err)
	}
}
