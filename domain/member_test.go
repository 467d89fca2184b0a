package domain_test

import (
	"encoding/json"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestMemberSearch(t *testing.T) {
	e := &domain.Event{Data: []byte(`{"a":{"id":1},"id":1234,"paid":true,"name":"Zo\u00eb","utm.source":"x=y","lines":[{"sku":"a"},{"sku":["b"]}],"idx":9}`)}
	for text, expected := range map[string]bool{
		"data.id=1234": true, ` data.id == "1234" `: true, "data.id=123": false, "data.id=1": false, "data.id=9": false, "data.a.id=1": true,
		"data.paid=true": true, "data.name='Zoë'": true, "data.utm.source=x=y": true, "data.lines.sku=b": true, "data.lines=a": false, "data.sku=a": false,
	} {
		search, ok := domain.ParseMemberSearch(text)
		assert.Equal(t, []bool{ok, search.Matches(e)}, []bool{true, expected}, text)
	}
	for _, text := range []string{"1234", "id=1234", "data.id", "data.=1"} {
		_, ok := domain.ParseMemberSearch(text)
		assert.Equal(t, ok, false, text)
	}
}

func FuzzMemberSearchFindsAnyMember(f *testing.F) {
	f.Add("a.b", "<é>", []byte(`{"a":[`))
	f.Fuzz(func(t *testing.T, name, value string, other []byte) {
		search := domain.MemberSearch{Path: string([]rune(name)), Value: string([]rune(value))}
		search.Matches(&domain.Event{Data: other})
		assert.Equal(t, search.Matches(&domain.Event{Data: assert.Must(json.Marshal(map[string]string{search.Path: search.Value}))}), true)
	})
}
