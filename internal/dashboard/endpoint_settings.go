package dashboard

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/settings"
)

// noRetries is the form's text for an empty retry schedule.
const noRetries = "none"

// formSection is one collapsible group of the endpoint form's fields.
type formSection struct {
	Layout, Title, Summary string
	Fields                 []field
	Open                   bool
}

var inputTypes = map[reflect.Kind]string{reflect.Bool: "checkbox", reflect.Int: "number", reflect.Map: "textarea"}

// Section returns the fields of the settings whose section tag is name.
func (p endpointForm) Section(name, layout, title, summary string) formSection {
	section := formSection{Layout: layout, Title: title, Summary: summary}
	offered := map[string]bool{"": true, "workspace": p.Workspace() != nil, "schedule": p.Kind.Signed || !p.Kind.Firehose, "signed": p.Kind.Signed}
	offered["mail"] = offered["workspace"] && (p.services.Endpoints.CanSendMail() || p.Form.Get("alert_emails") != "")
	for _, setting := range settings.All {
		if setting.Tag.Get("section") != name || !offered[setting.Tag.Get("requires")] {
			continue
		}
		for _, s := range listInputs(setting) {
			inputType := cmp.Or(s.Tag.Get("input"), inputTypes[s.Type.Kind()], "text")
			section.Fields = append(section.Fields, p.Form.Field(inputType, s.Name, s.Tag.Get("label"), s.Tag.Get("hint")))
			section.Open = section.Open || p.Form.Uses(s.Name)
		}
	}
	return section
}

// listInputs returns the parts of a setting that have one form field each.
func listInputs(s settings.Setting) []settings.Setting {
	if s.Members != nil {
		return s.Members
	}
	return []settings.Setting{s}
}

// formOf fills the form with an endpoint's settings, its secrets masked.
func formOf(w api.Webhook, catalogue api.EventTypeList) (*form, error) {
	f := &form{Values: url.Values{"url": {w.URL}, "status": {string(w.Status)}, "scheme": {w.Scheme}}}
	for _, s := range settings.All {
		f.setValue(s, s.Get(&w))
	}
	var patterns []string
	for _, name := range w.Events {
		if slices.ContainsFunc(catalogue.EventTypes, func(t api.EventType) bool { return t.Name == name }) {
			f.Add("events", name)
		} else {
			patterns = append(patterns, name)
		}
	}
	f.Set("patterns", strings.Join(patterns, ", "))
	var config map[string]string
	if len(w.Config) > 0 {
		if err := json.Unmarshal(w.Config, &config); err != nil {
			return nil, err
		}
	}
	for key, value := range config {
		f.Set("config."+key, value)
	}
	f.markOriginal(w.ETag)
	return f, nil
}

// setValue is the inverse of parseValue. It leaves a zero value's field empty.
func (f *form) setValue(s settings.Setting, value reflect.Value) {
	if value.IsZero() {
		return
	}
	var items []string
	switch typed := value.Interface().(type) {
	case string:
		f.Set(s.Name, typed)
	case bool:
		f.Set(s.Name, "on")
	case int:
		f.Set(s.Name, strconv.Itoa(typed))
	case []string:
		f.Set(s.Name, strings.Join(typed, ", "))
	case []int:
		for _, delay := range typed {
			items = append(items, strconv.Itoa(delay))
		}
		f.Set(s.Name, cmp.Or(strings.Join(items, ", "), noRetries))
	case map[string]string:
		for _, name := range slices.Sorted(maps.Keys(typed)) {
			items = append(items, name+": "+typed[name])
		}
		f.Set(s.Name, strings.Join(items, "\n"))
	default:
		for i, member := range s.Members {
			f.setValue(member, value.Field(i))
		}
	}
}

// parseValue stores the setting's form fields in the addressable value.
func (f *form) parseValue(s settings.Setting, value reflect.Value) (err error) {
	if s.Members == nil && f.text(s.Name) == "" {
		return nil
	}
	switch target := value.Addr().Interface().(type) {
	case *string:
		if *target = f.text(s.Name); s.Name == "basic_auth.password" {
			*target = f.Get(s.Name) // whitespace is significant
		}
	case *bool:
		*target = true
	case *int:
		*target, err = f.number(s.Name)
	case *[]string:
		*target = f.list(s.Name)
	case *[]int:
		*target, err = f.parseSchedule(s.Name)
	case *map[string]string:
		*target, err = f.parsePairs(s.Name)
	default:
		for i, member := range s.Members {
			err = cmp.Or(err, f.parseValue(member, value.Field(i)))
		}
	}
	return err
}

func (f *form) parseSchedule(name string) ([]int, error) {
	delays := []int{}
	if strings.EqualFold(f.text(name), noRetries) {
		return delays, nil
	}
	malformed := domain.InvalidField(name, "must be whole seconds, such as 300, 900, or the word %s", noRetries)
	for _, text := range f.list(name) {
		delay, err := strconv.Atoi(text)
		if err != nil {
			return nil, malformed
		}
		delays = append(delays, delay)
	}
	if len(delays) == 0 {
		return nil, malformed
	}
	return delays, nil
}

func (f *form) parsePairs(name string) (map[string]string, error) {
	pairs := map[string]string{}
	for i, line := range strings.Split(f.text(name), "\n") {
		key, value, found := strings.Cut(line, ":")
		key = strings.TrimSpace(key)
		switch _, repeated := pairs[key]; {
		case !found && key == "":
		case !found:
			return nil, domain.InvalidField(name, "line %d has no colon; write each as Name: value", i+1)
		case repeated:
			return nil, domain.InvalidField(name, "line %d repeats a name; keep one of the two", i+1)
		default:
			pairs[key] = strings.TrimSpace(value)
		}
	}
	return pairs, nil
}

// parseChange reads the endpoint form. A setting that is the same as in before is
// left out, so that saving neither pins a default nor validates an old address again.
func (f *form) parseChange(before *form, k kind) (change api.WebhookChange, err error) {
	change = api.WebhookChange{URL: new(f.text("url")), Status: domain.EndpointStatus(f.text("status")), Scheme: f.text("scheme"), Secret: f.text("secret")}
	if f.text("ordering_key") != "" && !f.Has("ordered") {
		return change, domain.InvalidField("ordering_key", "needs “Deliver in order”; tick that, or empty this")
	}
	if events := f.listEvents(); !slices.Equal(slices.Sorted(slices.Values(events)), slices.Sorted(slices.Values(before.listEvents()))) {
		change.Events = events
	}
	for _, s := range settings.All {
		if !slices.ContainsFunc(listInputs(s), func(input settings.Setting) bool { return f.text(input.Name) != before.text(input.Name) }) {
			continue
		}
		value := reflect.New(s.Type).Elem()
		if err := f.parseValue(s, value); err != nil {
			return change, err
		}
		if s.MarkGiven(&change); !value.IsZero() {
			s.Set(&change, value)
		}
	}
	config := map[string]*string{}
	for _, providerField := range k.Fields {
		if name := fieldName(providerField); providerField.Key != destination.URLField && f.text(name) != before.text(name) {
			if config[providerField.Key] = nil; f.text(name) != "" {
				config[providerField.Key] = new(f.text(name))
			}
		}
	}
	if len(config) > 0 {
		change.Config, err = json.Marshal(config)
	}
	return change, err
}

// listEvents never returns nil, which in a change means unchanged.
func (f *form) listEvents() []string {
	return append(append([]string{}, f.Values["events"]...), f.list("patterns")...)
}
