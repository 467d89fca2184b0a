package events

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/catalog"
)

func members(t *testing.T, data []byte) (m map[string]any) {
	t.Helper()
	if err := json.Unmarshal(data, &m); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestTypesCoverTheCatalogueAndMeetItsSchemas(t *testing.T) {
	builtin := catalog.New(true, nil)
	if len(known) != len(builtin.List()) {
		t.Errorf("there are %d Go types for %d in the catalogue", len(known), len(builtin.List()))
	}
	for _, entry := range builtin.List() {
		example, err := Decode(entry.Name, entry.Example)
		if err != nil {
			t.Error(err)
			continue
		}
		var event []byte
		values := []Data{reflect.Zero(known[entry.Name]).Interface().(Data), example}
		if domain.IsOwnType(entry.Name) {
			values = values[1:] // no producer can publish one
		}
		for _, data := range values {
			made, err := New(data)
			if event = made.Data; err != nil || made.Type != entry.Name {
				t.Fatalf("%s: got %s, %v", entry.Name, made.Type, err)
			}
			if err := builtin.Validate(domain.Event{Type: made.Type, Data: made.Data}); err != nil {
				t.Errorf("%s: %s: %v", entry.Name, made.Data, err)
			}
		}
		if !reflect.DeepEqual(members(t, event), members(t, entry.Example)) {
			t.Errorf("%s: the example came back as %s", entry.Name, event)
		}
		for name := range members(t, entry.Schema)["properties"].(map[string]any) {
			if _, ok := members(t, event)[name]; !ok {
				t.Errorf("%s: no field holds %s", entry.Name, name)
			}
		}
	}
}

func TestOtherTypesAndMembers(t *testing.T) {
	if _, err := Decode("order.paid", []byte("{}")); !errors.Is(err, ErrUnknownType) {
		t.Errorf("got %v", err)
	}
	event, err := New(struct {
		LinkClicked
		Referrer string `json:"referrer"`
	}{LinkClicked{LinkID: 1}, "a&b"})
	if err != nil || event.Type != "link.clicked" || string(event.Data) != `{"link_id":1,"referrer":"a&b"}` {
		t.Errorf("got %s %s, %v", event.Type, event.Data, err)
	}
	if audit, err := Decode("audit.event", []byte(`{"actor":"cron","target":{"id":5}}`)); err != nil || audit.(Audit).Actor.Name != "cron" || audit.(Audit).Target.ID != "5" {
		t.Errorf("got %v, %v", audit, err)
	}
}
