package destination

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/netpolicy"
)

const (
	maxConfigBytes  = 16 << 10
	maxSettingBytes = 4 << 10
)

// Kind is a provider.
type Kind struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	// Firehose kinds get every event in batches; the others get their chosen types one by one.
	Firehose bool    `json:"firehose"`
	Fields   []Field `json:"fields"`
	// NotHTTP kinds take no custom headers, basic_auth or oauth2.
	NotHTTP bool `json:"not_http"`

	parse func(d Description, config []byte) (Target, error)
}

// URLField is the Key of the Field that describes the endpoint's url. Every
// other Key is a member of its config.
const URLField = "url"

// Field is one setting. Each can be given as a line of text.
type Field struct {
	Key   string `json:"key"`
	Label string `json:"label"`
	// Help completes "give …".
	Help     string `json:"help"`
	Required bool   `json:"required"`
	Secret   bool   `json:"secret"`

	// maxBytes is maxSettingBytes if zero.
	maxBytes int
	// isList allows a JSON array of strings in place of comma-separated text.
	isList bool
}

var kinds = map[string]Kind{}

// Get returns the provider with this name.
func Get(name string) (Kind, bool) {
	k, ok := kinds[name]
	return k, ok
}

// Names lists the providers in alphabetical order.
func Names() []string { return slices.Sorted(maps.Keys(kinds)) }

// Register adds a provider. C has a string member for each Field but the url.
// parse gets them trimmed, bounded and present if required, with a Description
// whose URL is the one that the user entered.
func Register[C any](k Kind, parse func(Description, C) (Target, error)) {
	if k.Firehose && !slices.ContainsFunc(k.Fields, func(f Field) bool { return f.Key == formatKey }) {
		k.Fields = append(k.Fields, formatField)
	}
	k.parse = func(d Description, config []byte) (Target, error) {
		var c C
		if err := json.Unmarshal(config, &c, json.RejectUnknownMembers(true)); err != nil {
			return nil, domain.InvalidField("config", "does not fit a %s endpoint", k.Name)
		}
		return parse(d, c)
	}
	kinds[k.Name] = k
}

// Parse validates an endpoint's url and config, a JSON object or nil. Its errors
// name the field and quote no value. It does not apply the address policy.
func Parse(kind, url string, config []byte) (Target, error) {
	return parseTarget(kind, url, config, defaultProduct)
}

// ParseWhiteLabel is Parse for an endpoint that must not send Hooklog's name.
func ParseWhiteLabel(kind, url string, config []byte) (Target, error) {
	return parseTarget(kind, url, config, whiteLabelProduct)
}

// product is how a provider's payloads and requests name their sender.
type product struct{ name, title, homepage string }

var (
	defaultProduct    = product{"hooklog", "Hooklog", "https://github.com/hooklog/hooklog"}
	whiteLabelProduct = product{"webhooks", "Webhooks", "https://discord.com/developers/docs/resources/webhook"}
)

// WhiteLabelHelp is Help with the defaults of ParseWhiteLabel.
func (f Field) WhiteLabelHelp() string {
	return strings.ReplaceAll(f.Help, defaultProduct.name, whiteLabelProduct.name)
}

func parseTarget(kind, url string, config []byte, sender product) (Target, error) {
	k, known := kinds[kind]
	if !known {
		return nil, domain.InvalidField("kind", "must be one of event, siem, %s", strings.Join(Names(), ", "))
	}
	given, err := k.parseConfig(config)
	if err != nil {
		return nil, err
	}
	d := Description{URL: strings.TrimSpace(url), product: sender}
	d.MaskedURL, d.Secrets = netpolicy.Mask(d.URL)
	values, masked := map[string]string{}, map[string]string{}
	for _, f := range k.Fields {
		value, err := d.URL, error(nil)
		if f.Key != URLField {
			value, err = f.parseValue(given[f.Key])
		}
		if err == nil {
			err = f.check(value)
		}
		if err != nil {
			return nil, err
		}
		if f.Key == URLField || value == "" {
			continue
		}
		values[f.Key], masked[f.Key] = value, value
		if f.Secret {
			masked[f.Key], d.Secrets = domain.Mask, append(d.Secrets, value)
		}
	}
	d.MaskedConfig, d.appendEvent = marshal(masked), selectFormat(values[formatKey])
	if slices.Contains(k.Fields, formatField) {
		if _, err := formatField.parseChoice(values[formatKey], "json", "ocsf"); err != nil {
			return nil, err
		}
		delete(values, formatKey) // the provider's config has no such member
	}
	return k.parse(d, marshal(values))
}

func (k Kind) parseConfig(config []byte) (map[string]jsontext.Value, error) {
	if len(config) > maxConfigBytes {
		return nil, domain.InvalidField("config", "is larger than %d KiB; shorten it", maxConfigBytes>>10)
	}
	var members map[string]jsontext.Value
	if len(bytes.TrimSpace(config)) > 0 && json.Unmarshal(config, &members) != nil {
		return nil, domain.InvalidField("config", "must be a JSON object that names each setting once")
	}
	var keys []string
	for _, f := range k.Fields {
		if f.Key != URLField {
			keys = append(keys, f.Key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		switch {
		case len(keys) == 0:
			return nil, domain.InvalidField("config."+clip(key, 40), "a %s endpoint takes only a url; leave config out", k.Name)
		case !slices.Contains(keys, key):
			return nil, domain.InvalidField("config."+clip(key, 40), "is not a setting of a %s endpoint; it has %s", k.Name, strings.Join(keys, ", "))
		}
	}
	return members, nil
}

// parseValue reads a setting's JSON. It may be a number or a boolean, a list an array, and headers an object.
func (f Field) parseValue(value jsontext.Value) (string, error) {
	var text string
	var list []string
	switch kind := value.Kind(); {
	case kind == '0' || kind == 't' || kind == 'f':
		return string(value), nil
	case kind == '[' && f.isList && json.Unmarshal(value, &list) == nil:
		return strings.Join(list, ","), nil
	case kind == '{' && f.Key == headersKey && value.Compact() == nil:
		return string(value), nil
	case value != nil && json.Unmarshal(value, &text) != nil:
		return "", f.newError("must be a string")
	}
	return strings.TrimSpace(text), nil
}

func (f Field) check(value string) error {
	limit := maxSettingBytes
	if f.maxBytes > 0 {
		limit = f.maxBytes
	}
	switch {
	case value == "" && f.Required:
		return f.newError("is required")
	case len(value) > limit:
		return domain.InvalidField(f.path(), "is longer than %d bytes; shorten it", limit)
	case strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) }):
		return f.newError("holds a line break or an invisible character")
	case strings.Contains(value, domain.Mask) && (f.Secret || f.Key == URLField):
		return f.newError("is the masked value that readers see")
	}
	return nil
}

// parseChoice returns the choice that value names in any letter case, or the first if value is empty.
func (f Field) parseChoice(value string, choices ...string) (string, error) {
	for _, choice := range choices {
		if value == "" || strings.EqualFold(value, choice) {
			return choice, nil
		}
	}
	return "", f.newError("is not one of " + strings.Join(choices, ", "))
}

func (f Field) parseInteger(value string, defaultValue, minimum, maximum int) (int, error) {
	n, err := strconv.Atoi(cmp.Or(value, strconv.Itoa(defaultValue)))
	if err != nil || n < minimum || n > maximum {
		return 0, f.newError("is not a whole number in range")
	}
	return n, nil
}

func (f Field) path() string {
	if f.Key == URLField {
		return f.Key
	}
	return "config." + f.Key
}

func (f Field) newError(cause string) error {
	return domain.InvalidField(f.path(), "%s; give %s", cause, strings.Split(f.Help, ", or nothing for "+defaultProduct.name)[0])
}

// marshal is for this package's own types, which always encode.
func marshal(v any) []byte {
	b, err := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err)
	}
	return b
}
