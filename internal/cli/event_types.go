package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/internal/cli/records"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/catalog"
)

type eventTypesCmd struct {
	remote
	List   typeListCmd   `cmd:"" default:"withargs" help:"List the catalogue."`
	Show   typeShowCmd   `cmd:"" help:"Show a type with its schema and example."`
	Put    typePutCmd    `cmd:"" help:"Add a type, or change one."`
	Load   typeLoadCmd   `cmd:"" help:"Add or replace every type in a file."`
	Delete typeDeleteCmd `cmd:"" help:"Remove a custom type."`
}

func (eventTypesCmd) Help() string {
	return examples("hooklog event-types put order.paid --group Orders --description 'An order was paid.' --schema order.schema.json",
		"hooklog event-types load types.ndjson --dry-run")
}

type typeListCmd struct{}

func (typeListCmd) Run(s *session) error {
	types, err := s.client.EventTypes(s.ctx)
	return console.Table[api.EventType]{
		Noun: "event type", Header: "NAME GROUP DESCRIPTION",
		Row: func(t api.EventType) []any { return []any{t.Name, t.Group, t.Description} },
	}.PrintResult(s.Console, types, err)
}

type typeArg struct {
	Name string `arg:"" help:"The type, such as order.paid."`
}

type typeShowCmd struct{ typeArg }

func (c typeShowCmd) Run(s *session) error { return s.show(s.client.EventType(s.ctx, c.Name)) }

type typeDeleteCmd struct{ typeArg }

func (c typeDeleteCmd) Run(s *session) error {
	return s.report(s.client.DeleteEventType(s.ctx, c.Name), struct{}{}, "Deleted %s.", c.Name)
}

type typePutCmd struct {
	typeArg
	Group       *string `placeholder:"TEXT" help:"Its heading in lists."`
	Description *string `placeholder:"TEXT" help:"When it happens."`
	Schema      string  `placeholder:"JSON" predictor:"file" help:"A JSON Schema for its data: the JSON itself, or a file."`
	Example     string  `placeholder:"JSON" predictor:"file" help:"An example of its data: the JSON itself, or a file."`
	Featured    *bool   `negatable:"" help:"Offer it first in the dashboard's picker."`
	Ticked      *bool   `negatable:"" help:"Choose it there from the start."`
}

// Run keeps what the flags leave out, where the API's PUT would drop it.
func (c typePutCmd) Run(s *session) error {
	t, err := s.client.EventType(s.ctx, c.Name)
	if err != nil && client.Status(err) != http.StatusNotFound {
		return err
	}
	t.Name, t.Group, t.Description = c.Name, *cmp.Or(c.Group, &t.Group), *cmp.Or(c.Description, &t.Description)
	t.Featured, t.Ticked = *cmp.Or(c.Featured, &t.Featured), *cmp.Or(c.Ticked, &t.Ticked)
	t.Example = givenExample(t.Example)
	if err := cmp.Or(s.readDocument("--schema", c.Schema, &t.Schema), s.readDocument("--example", c.Example, &t.Example)); err != nil {
		return err
	}
	return s.show(s.client.PutEventType(s.ctx, t))
}

// givenExample drops the {} that the catalogue lists for a type without an
// example, which a schema with required members would refuse.
func givenExample(example json.RawMessage) json.RawMessage {
	if records.SameJSON(example, struct{}{}) {
		return nil
	}
	return example
}

func (s *session) readDocument(flag, value string, into *json.RawMessage) (err error) {
	if value == "" {
		return nil
	}
	if *into = []byte(value); !strings.HasPrefix(value, "{") {
		if *into, err = s.readText(value); err != nil {
			return err
		}
	}
	if err := json.Unmarshal(*into, new(json.RawMessage)); err != nil {
		return fail(exitInvalid, "%s is not JSON: %w", flag, err)
	}
	return nil
}

type typeLoadCmd struct {
	File   string `arg:"" predictor:"file" help:"NDJSON or a JSON array, or - for standard input."`
	DryRun bool   `help:"Check and count, and change nothing."`
}

func (typeLoadCmd) Help() string {
	return "Each type has a name, and may have a group, description, schema, example, featured and ticked, " +
		"as \"hooklog event-types list --json\" prints them. The whole file is checked before anything changes."
}

type typesLoaded struct {
	Added     []string `json:"added"`
	Replaced  []string `json:"replaced"`
	Unchanged int      `json:"unchanged"`
	DryRun    bool     `json:"dry_run"`
}

func (c typeLoadCmd) Run(s *session) error {
	all, err := s.readRecords(c.File)
	if err == nil && len(all) == 1 {
		if list, ok := all[0].Member("event_types"); ok { // as the API lists them
			all, err = list.Items()
		}
	}
	if err == nil && len(all) == 0 {
		err = fail(exitInvalid, "the file has no event types")
	}
	if err != nil {
		return withOutcome(err, "Nothing was changed.")
	}
	existing, err := s.client.EventTypes(s.ctx)
	if err != nil {
		return err
	}
	changed, result, err := planTypes(all, existing)
	if err != nil {
		return withOutcome(err, "Nothing was changed.")
	}
	verb := "Would add %s and replace %d; %d unchanged."
	if result.DryRun = c.DryRun; !c.DryRun {
		verb, err = "Added %s and replaced %d; %d unchanged.", putTypes(s, changed)
	}
	return s.report(err, result, verb, console.Count(len(result.Added), "type"), len(result.Replaced), result.Unchanged)
}

func planTypes(all []records.Record, existing []api.EventType) (changed []api.EventType, result typesLoaded, err error) {
	result = typesLoaded{Added: []string{}, Replaced: []string{}}
	lines := map[string]int{}
	var problems []error
	for _, record := range all {
		var t api.EventType
		if err := record.Decode(&t); err != nil {
			problems = append(problems, err)
			continue
		}
		t.Name, t.Example = strings.TrimSpace(t.Name), givenExample(t.Example)
		i := slices.IndexFunc(existing, func(other api.EventType) bool { return other.Name == t.Name })
		switch {
		case lines[t.Name] != 0:
			problems = append(problems, record.Blame(fmt.Errorf("%q is already on line %d; keep one", t.Name, lines[t.Name])))
		case i >= 0 && records.SameJSON(asStored(t), asStored(existing[i])):
			result.Unchanged++
		default:
			problems, changed = append(problems, record.Blame(catalog.Check(catalogueType(t)))), append(changed, t)
			if i >= 0 {
				result.Replaced = append(result.Replaced, t.Name)
			} else {
				result.Added = append(result.Added, t.Name)
			}
		}
		lines[t.Name] = record.Line
	}
	return changed, result, errors.Join(problems...)
}

func catalogueType(t api.EventType) catalog.Type {
	return catalog.Type{Name: t.Name, Group: t.Group, Description: t.Description, Schema: t.Schema, Example: t.Example, Featured: t.Featured, Ticked: t.Ticked}
}

// asStored fills in the defaults that the catalogue would.
func asStored(t api.EventType) catalog.Type {
	c := catalogueType(t)
	c.Name = "custom.type" // a name of Hooklog's own could not be replaced
	stored, _ := catalog.New(false, []catalog.Type{c}).Get(c.Name)
	return stored
}

func putTypes(s *session, types []api.EventType) error {
	bar := s.Progress("loading", int64(len(types)))
	defer bar.Clear()
	for i, t := range types {
		if _, err := s.client.PutEventType(s.ctx, t); err != nil {
			return withOutcome(fmt.Errorf("%s: %w", t.Name, err), "Saved %s before it; a second run goes on from there.", console.Count(i, "type"))
		}
		bar.Add(1)
	}
	return nil
}
