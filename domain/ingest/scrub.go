package ingest

import (
	"bytes"
	"slices"
)

// A form's values stay as the visitor sent them: a field may well be called "ip".
const (
	formSubmitted = "form.submitted"
	formValues    = "values"
)

// memberRemover copies data, leaving out each secret member and one comma next to it.
// It runs only on data that a reader has found valid and possibly containing a secret.
type memberRemover struct {
	*reader
	out []byte
	// done is how much of the input has been copied or cut.
	done int
	// path is the current value's, and removedPaths those of the members removed so far.
	path         []byte
	removedPaths []string
}

// maxPathBytes bounds the total length of an event's scrubbed paths. Past it
// the list ends in morePaths.
const (
	maxPathBytes = 2 << 10
	morePaths    = "…"
)

// appendPath adds path to paths, once and within maxPathBytes.
func appendPath(paths []string, path []byte) []string {
	size := len(path)
	for _, other := range paths {
		if size += len(other) + len(`"",`); other == string(path) || other == morePaths {
			return paths
		}
	}
	if size > maxPathBytes {
		return append(paths, morePaths)
	}
	return append(paths, string(path))
}

func (d *Draft) addScrubbedPaths(paths []string) {
	for _, path := range paths {
		annotations := d.Annotate()
		annotations.Scrubbed = appendPath(annotations.Scrubbed, []byte(path))
	}
}

func (s *Scrubber) scrubData(d *Draft) error {
	scrubbed, paths, err := s.scrub(d.Type, "data", d.Data)
	if len(paths) > 0 {
		d.rawData, d.Data = d.Data, scrubbed
		d.addScrubbedPaths(paths)
	}
	return err
}

// scrub returns data without its secrets, and their paths, which start with root.
func (s *Scrubber) scrub(eventType, root string, data []byte) (scrubbed []byte, paths []string, err error) {
	c := memberRemover{reader: s.open(data), path: []byte(root)}
	defer c.close()

	c.eventType = eventType
	if err := c.value(); err != nil {
		return nil, nil, describeDecodeError(root, err)
	}
	if c.done == 0 {
		return data, nil, nil
	}
	return append(c.out, data[c.done:]...), c.removedPaths, nil
}

func (c *memberRemover) value() error {
	kind := c.dec.PeekKind()
	if _, err := c.dec.ReadToken(); err != nil || kind != '{' && kind != '[' {
		return err
	}
	var err error
	for kept, parent := false, len(c.path); err == nil && c.more(); c.path = c.path[:parent] {
		if kind == '{' {
			kept, err = c.member(kept)
		} else {
			c.path = append(c.path, "[]"...)
			err = c.value()
		}
	}
	if err == nil {
		_, err = c.dec.ReadToken()
	}
	return err
}

// member handles the next member. It takes and returns whether any member of
// the object has been kept so far.
func (c *memberRemover) member(kept bool) (bool, error) {
	previousEnd := c.offset()
	name, err := c.dec.ReadValue()
	if err != nil {
		return false, err
	}
	start := c.offset() - len(name)
	c.path = append(append(c.path, '.'), unquote(name)...)
	// A boolean or null holds no secret.
	secret := c.scrubber.isSecret(c.eventType, name) && !slices.Contains([]byte("tfn"), byte(c.dec.PeekKind()))

	// The comma before a member stays only between two that stay.
	if comma := bytes.IndexByte(c.in[previousEnd:start], ','); comma >= 0 && (secret || !kept) {
		c.cut(previousEnd+comma, previousEnd+comma+1)
	}
	switch {
	case secret:
		err = c.dec.SkipValue()
		c.cut(start, c.offset())
		c.removedPaths = appendPath(c.removedPaths, c.path)
		return kept, err
	case c.eventType == formSubmitted && c.dec.StackDepth() == 1 && string(unquote(name)) == formValues:
		return true, c.dec.SkipValue()
	}
	return true, c.value()
}

func (c *memberRemover) cut(from, to int) {
	if c.out == nil {
		c.out = make([]byte, 0, len(c.in))
	}
	c.out = append(c.out, c.in[c.done:from]...)
	c.done = to
}
