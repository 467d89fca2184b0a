package ingest

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/hooklog/hooklog/domain"
)

// member is a top-level member that Hooklog reads.
type member int

const (
	typeMember member = iota
	dataMember
	idMember
	timestampMember
	workspaceMember
	workspaceKeyMember
	channelsMember
	scrubbedMember
	watermillMember
	// sequenceMember is in exported events. Its value is not used.
	sequenceMember

	// The rest mean something only in a CloudEvent.
	specVersionMember
	sourceMember
	timeMember
	cloudWorkspaceMember
	base64Member
)

var memberNames = [...]string{
	typeMember: "type", dataMember: "data", idMember: "id", timestampMember: "timestamp", workspaceMember: "workspace_id",
	workspaceKeyMember: "workspace_key", channelsMember: "channels", scrubbedMember: "scrubbed", watermillMember: "watermill",
	sequenceMember: "sequence", specVersionMember: "specversion", sourceMember: "source", timeMember: "time",
	cloudWorkspaceMember: "workspaceid", base64Member: "data_base64",
}

// envelope holds an event's top-level members as raw JSON, nil where absent.
type envelope struct {
	members  [len(memberNames)][]byte
	repeated [len(memberNames)]bool
	// eventType is the type member's text, if it is a string.
	eventType string
	// unknown is the name of the first member that is none of these.
	unknown []byte
}

func (r *reader) readEnvelope(env *envelope) error {
	switch {
	case bytes.HasPrefix(r.in, []byte("[")):
		return domain.NewError(domain.Invalid, "expected one event, not an array; send several events as a batch")
	case !bytes.HasPrefix(r.in, []byte("{")):
		return errNotObject()
	}
	_, err := r.dec.ReadToken()
	for err == nil && r.more() {
		if err := r.readMember(env); err != nil {
			return err
		}
	}
	if _, err = r.dec.ReadToken(); err == nil {
		err = r.expectEnd()
	}
	if err != nil {
		return describeDecodeError("", err)
	}
	return nil
}

func errNotObject() error {
	return domain.NewError(domain.Invalid, `an event is a JSON object such as {"type":"invoice.paid","data":{"id":1}}`)
}

func (r *reader) readMember(env *envelope) error {
	name, err := r.dec.ReadValue()
	if err != nil {
		return describeDecodeError("", err)
	}
	m := member(slices.Index(memberNames[:], string(unquote(name))))
	value, err := r.readValue(0)
	switch {
	case err != nil && m >= 0:
		return describeDecodeError(memberNames[m], err)
	case err != nil:
		return describeDecodeError("", err)
	case m < 0:
		if env.unknown == nil {
			env.unknown = unquote(name)
		}
		return nil
	}
	env.repeated[m] = env.members[m] != nil
	env.members[m] = value
	if m == typeMember && value[0] == '"' {
		env.eventType = string(unquote(value))
		r.eventType = env.eventType
	}
	return nil
}

// checkOnce rejects repeats of the members up to last: parsers differ on which one counts.
func (env *envelope) checkOnce(last member) error {
	if m := slices.Index(env.repeated[:last+1], true); m >= 0 {
		return domain.InvalidField(memberNames[m], "is given twice; keep one")
	}
	return nil
}

// text returns a member that is a string or a number, or nothing for an absent or null one.
func (env *envelope) text(m member) ([]byte, error) {
	value := env.members[m]
	switch {
	case value == nil || value[0] == 'n':
		return nil, nil
	case value[0] == '"':
		return unquote(value), nil
	case value[0] == '-' || isDigit(rune(value[0])):
		return value, nil
	}
	return nil, domain.InvalidField(memberNames[m], "must be a string")
}

// plainEvent returns all but the data of an event in Hooklog's own format.
func (env *envelope) plainEvent() (d Draft, err error) {
	if err := env.checkOnce(watermillMember); err != nil {
		return Draft{}, err
	}
	if d.Type, err = env.producerType(); err != nil {
		return Draft{}, err
	}
	if d.ID, err = env.id(); err != nil {
		return Draft{}, err
	}
	stamp, err := env.text(timestampMember)
	if err != nil {
		return Draft{}, err
	}
	if d.Time, err = optionalTime("timestamp", string(stamp)); err != nil {
		return Draft{}, err
	}
	workspace, err := env.workspace(workspaceMember)
	if err != nil {
		return Draft{}, err
	}
	d.Ignored, d.rawWatermill = env.ignored(), env.members[watermillMember]
	err = cmp.Or(d.setWorkspace("workspace_id", workspace), env.readAnnotations(&d))
	return d, err
}

// ignored names a member that means nothing in a plain event, if there is one.
func (env *envelope) ignored() string {
	for m := specVersionMember; m <= base64Member; m++ {
		if env.members[m] != nil {
			return memberNames[m]
		}
	}
	return string(env.unknown)
}

func (env *envelope) producerType() (string, error) {
	switch value := env.members[typeMember]; {
	case value == nil && string(env.unknown) == "events":
		return "", domain.NewError(domain.Invalid, `the events are wrapped in {"events": …}; send the array itself, as a batch`)
	case value != nil && value[0] != '"':
		return "", domain.InvalidField("type", `must be a string such as "invoice.paid"`)
	}
	return env.eventType, checkProducerType(env.eventType)
}

func (env *envelope) id() (string, error) {
	text, err := env.text(idMember)
	if len(text) == 0 {
		return "", err
	}
	id := string(text)
	return id, CheckID(id)
}

// workspace returns m as text. A number is never taken for a key.
func (env *envelope) workspace(m member) ([]byte, error) {
	value := env.members[m]
	if value == nil || value[0] == '"' || value[0] == 'n' {
		return env.text(m)
	}
	value = bytes.TrimSuffix(value, []byte(".0")) // as data frames export integers
	if !allDigits(value) {
		return nil, errWorkspace(memberNames[m])
	}
	return value, nil
}
