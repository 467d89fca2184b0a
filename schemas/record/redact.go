package record

// redactedData replaces an erased event's data. Published data is never null.
const redactedData = "null"

// IsRedacted reports whether the event's data has been removed.
func (e *Event) IsRedacted() bool { return string(e.Data) == redactedData }

// AppendRedactedEnvelope appends the envelope without the event's data and annotations.
func (e *Event) AppendRedactedEnvelope(b []byte) []byte {
	redacted := e.Event
	redacted.Data, redacted.Annotations = []byte(redactedData), nil
	return redacted.AppendEnvelope(b)
}

// Redact removes the event's data, without changing the bytes that it pointed into.
func (e *Event) Redact() {
	e.Data = []byte(redactedData)
	e.Envelope = e.Event.Envelope()
}

// Redact removes the receiver's response from the row's attempt, without changing
// the bytes that it pointed into. It reports whether there was a response.
func (r *Row) Redact() (changed bool, err error) {
	if !r.HasAttempt() {
		return false, nil
	}
	attempt, err := r.Attempt()
	if err != nil || attempt.EncryptedResponse == nil {
		return false, err
	}
	attempt.EncryptedResponse = nil
	*r = NewRow(r.Delivery, attempt.Append(nil))
	return true, nil
}
