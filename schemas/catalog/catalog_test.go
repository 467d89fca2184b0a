package catalog_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/catalog"
)

var (
	builtin = catalog.New(true, nil)
	order   = catalog.Type{Name: "order.paid", Example: []byte(`{"total":5}`), Schema: []byte(`{
		"required":["total"],"additionalProperties":false,"$defs":{"money":{"type":"number","minimum":0}},
		"properties":{"total":{"$ref":"#/$defs/money"},"code":{"pattern":"^[A-Z]+$"},"state":{"enum":["new","old"]},
		"note":{"anyOf":[{"type":"null"},{"maxLength":2}]}}}`)}
)

func names(c *catalog.Catalog, keep func(catalog.Type) bool) (out []string) {
	for _, t := range c.List() {
		if keep == nil || keep(t) {
			out = append(out, t.Name)
		}
	}
	return out
}

func assertNames(t *testing.T, got []string, expected string) {
	t.Helper()
	if !slices.Equal(got, strings.Fields(expected)) {
		t.Errorf("got %v, expected %s", got, expected)
	}
}

func assertInvalid(t *testing.T, err error, field, detail string) {
	t.Helper()
	e, ok := errors.AsType[*domain.Error](err)
	if !ok || e.Code != domain.Invalid || e.Field != field || !strings.Contains(e.Detail, detail) || strings.Contains(e.Detail, "s3cret") {
		t.Errorf("got %v, expected %s: …%s…", err, field, detail)
	}
}

const ownTypes = " webhook.test webhook.failing webhook.recovered webhook.disabled delivery.exhausted "

func TestBuiltinTypes(t *testing.T) {
	assertNames(t, names(builtin, nil), `link.created link.updated link.deleted link.expired link.encrypted_created
		link.encryption_rotated link.cap_reached link.broken link.clicked link.clicked.aggregated workspace.created workspace.updated
		member.invited member.removed member.role_changed invitation.created invitation.accepted domain.verified domain.ssl_failed
		domain.tls_renewed audit.event subscription.activated subscription.renewed subscription.canceled usage.threshold_80
		usage.threshold_100 page.published form.submitted conversion.recorded qr.generated abuse.flagged`+ownTypes)
	assertNames(t, names(builtin, func(t catalog.Type) bool { return t.Featured }),
		"link.created link.updated link.deleted workspace.created workspace.updated member.invited member.removed audit.event")
	assertNames(t, names(builtin, func(t catalog.Type) bool { return t.Ticked }), "link.created link.updated link.deleted")
}

func TestEveryBuiltinTypeIsCompleteAndAllowsFurtherFields(t *testing.T) {
	for _, typ := range builtin.List() {
		if typ.Group == "Custom" || typ.Description == "" || len(typ.Example) < 10 {
			t.Errorf("%s is incomplete", typ.Name)
		}
		wider := append([]byte(`{"further":1,`), typ.Example[1:]...)
		if err := builtin.Validate(domain.Event{Type: typ.Name, Data: wider}); err != nil {
			t.Errorf("%s: %v", typ.Name, err)
		}
		if domain.IsOwnType(typ.Name) {
			continue
		}
		if err := catalog.Check(typ); err != nil {
			t.Errorf("%s cannot be loaded as a custom type: %v", typ.Name, err)
		}
		d, err := ingest.NewScrubber(nil).Parse([]byte(`{"type":"` + typ.Name + `","data":` + string(typ.Example) + `}`))
		if err != nil || string(d.Data) != string(typ.Example) {
			t.Errorf("%s: the example is published as %s, %v", typ.Name, d.Data, err)
		}
	}
}

func TestCustomTypes(t *testing.T) {
	c := catalog.New(false, []catalog.Type{order, {Name: "cart.left"}, {Name: "audit.event", Description: "ours"}})
	assertNames(t, names(c, nil), "audit.event"+ownTypes+"cart.left order.paid")
	if got, _ := c.Get("audit.event"); got.Description != "ours" {
		t.Errorf("the custom type lost: %+v", got)
	}
	if got, _ := builtin.Get("audit.event"); got.Description == "ours" {
		t.Error("the override reached another catalogue")
	}
	const bare = `{"name":"cart.left","group":"Custom","description":"","schema":{"type":"object"},"example":{},"featured":false,"ticked":false}`
	cart, _ := c.Get("cart.left")
	if got, err := json.Marshal(cart); err != nil || string(got) != bare {
		t.Errorf("got %s, %v", got, err)
	}
	assertInvalid(t, c.CheckSubscription([]string{"link.*"}), "events", "matches no type")
}

func TestCatalogueOfAProfile(t *testing.T) {
	whiteLabel := catalog.New(true, []catalog.Type{order}).ForProfile(domain.Standard)
	assertNames(t, names(whiteLabel, nil), "audit.event"+ownTypes+"order.paid")
	withClicks := catalog.New(false, []catalog.Type{{Name: domain.TypeClick}}).ForProfile(domain.Elido)
	assertNames(t, names(withClicks, nil), "link.clicked.aggregated audit.event"+ownTypes+"link.clicked")
}

func TestNormalizeTypesKeepsOrCorrectsLetterCase(t *testing.T) {
	c := catalog.New(true, []catalog.Type{{Name: "Invoice.Paid"}, {Name: "Cart.Left"}, {Name: "cart.left"}, {Name: "orders/create"}})
	assert.Equal(t, c.NormalizeTypes([]string{" LINK.Created", "link.created", "invoice.paid", "INVOICE.*", "Cart.Left", "cart.left", "Orders/*", "Unknown"}),
		[]string{"link.created", "Invoice.Paid", "Invoice.*", "Cart.Left", "cart.left", "orders/*", "Unknown"})
}

func TestValidate(t *testing.T) {
	c := catalog.New(true, []catalog.Type{order})
	for _, e := range []domain.Event{
		{Type: "audit.event", Data: []byte(`{"actor":"user:1","action":"login","target":"session:2","changes":[]}`)},
		{Type: "domain.verified", Data: []byte(`{"domain_id":9007199254740993,"half":"\ud83d"}`)},
	} {
		if err := c.Validate(e); err != nil {
			t.Errorf("%s: %v", e.Type, err)
		}
	}
	link, _ := c.Get("link.created")
	for _, tc := range []struct{ eventType, data, field, detail string }{
		{"order.piad", `{}`, "type", `did you mean "order.paid"`},
		{"link.created", `{}`, "data.id", "is required"},
		{"link.cap_reached", string(link.Example), "data.cap", "is required"},
		{"link.created", strings.Replace(string(link.Example), `"spring"]`, `7]`, 1), "data.tags.1", "string, not number"},
		{"subscription.paused", `{"subscription_id":"s3cret"}`, "data.subscription_id", "integer, not string"},
		{"order.paid", `{"total":-1}`, "data.total", `"minimum"`},
		{"order.paid", `{"total":1,"code":"s3cret"}`, "data.code", `"pattern"`},
		{"order.paid", `{"total":1,"state":"s3cret"}`, "data.state", "one of [new old]"},
		{"order.paid", `{"total":1,"note":"s3cret"}`, "data.note", `"anyOf"`},
		{"order.paid", `{"total":1,"z":1,"y":1}`, "data.y", "not allowed"},
		{"order.paid", `{"total":1E+999999999}`, "data", "too large"},
	} {
		assertInvalid(t, c.Validate(domain.Event{Type: tc.eventType, Data: []byte(tc.data)}), tc.field, tc.detail)
	}
}

func TestCheckSubscription(t *testing.T) {
	if err := builtin.CheckSubscription([]string{"*", "link.*", "link.clicked", "subscription.paused", "subscription.*", "webhook.failing"}); err != nil {
		t.Error(err)
	}
	for typo, expected := range map[string]string{
		"link.craeted": "link.created", "LINK.DELETED": "link.deleted", "link_updated": "link.updated", " link.broken": "link.broken",
		"links.*": "link.*", "member": "member.*", "link*": "link.*", "link.clicked.*": "link.clicked", "subscription renewed": "subscription.renewed",
	} {
		assertInvalid(t, builtin.CheckSubscription([]string{"link.created", typo}), "events", `did you mean "`+expected+`"`)
	}
	assertInvalid(t, builtin.CheckSubscription(nil), "events", "at least one")
	assertInvalid(t, builtin.CheckSubscription(slices.Repeat([]string{"*"}, 501)), "events", "500")
	assertInvalid(t, builtin.CheckSubscription([]string{strings.Repeat("x", 1<<20)}), "events", "256")
}

func TestCheck(t *testing.T) {
	for _, typ := range []catalog.Type{order, {Name: "a.b"}, {Name: "a.b", Schema: []byte(`{"$schema":"http://json-schema.org/draft-07/schema#"}`)}} {
		if err := catalog.Check(typ); err != nil {
			t.Errorf("%s: %v", typ.Schema, err)
		}
	}
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	schema := func(s string) catalog.Type { return catalog.Type{Name: "a.b", Schema: []byte(s)} }
	for _, tc := range []struct {
		typ           catalog.Type
		field, detail string
	}{
		{catalog.Type{Name: "order paid"}, "name", "letters, digits"},
		{catalog.Type{Name: "webhook.test"}, "name", "Hooklog itself"},
		{catalog.Type{Name: "a.b", Group: strings.Repeat("g", 65)}, "group", "64"},
		{catalog.Type{Name: "a.b", Description: strings.Repeat("d", 1001)}, "description", "1000"},
		{catalog.Type{Name: "a.b", Example: []byte(`[]`)}, "example", "object"},
		{catalog.Type{Name: "a.b", Schema: order.Schema, Example: []byte(`{}`)}, "example.total", "required"},
		{schema(`{"type":"objekt"}`), "schema", "/type"},
		{schema(`{"$ref":"file://` + filepath.ToSlash(file) + `"}`), "schema", "never loads"},
		{schema(`{"$ref":"other.json"}`), "schema", "never loads"},
		{schema(`{"title":"` + strings.Repeat("t", 64<<10) + `"}`), "schema", "64 KiB"},
		{schema(strings.Repeat(`{"not":`, 5000) + "{}" + strings.Repeat("}", 5000)), "schema", "64 levels"},
	} {
		assertInvalid(t, catalog.Check(tc.typ), tc.field, tc.detail)
	}
}
