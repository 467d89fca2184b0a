package ingest

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/hooklog/hooklog/domain"
)

const (
	byteOrderMark = "\xef\xbb\xbf"
	whiteSpace    = " \t\r\n"
)

var (
	errTooDeep  = fmt.Errorf("is nested more than %d levels deep; flatten it", domain.MaxNesting)
	errTrailing = errors.New("more follows the closing brace; send several events as a batch")
)

// Repeated names and escaped lone surrogates are legal JSON, which data must
// keep. The latter needs the decoder's UTF-8 check off, so prepareInput does it.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// prepareInput trims the byte order mark and whitespace around a JSON text and checks its size and encoding.
func prepareInput(b []byte) ([]byte, error) {
	if err := checkNotUTF16(b); err != nil {
		return nil, err
	}
	b = bytes.Trim(bytes.TrimPrefix(b, []byte(byteOrderMark)), whiteSpace)
	if len(b) > MaxItemBytes {
		return nil, errTooLarge()
	}
	if !utf8.Valid(b) {
		return nil, domain.NewError(domain.Invalid, "the event is not valid UTF-8 at byte %d; save or send it as UTF-8", validPrefix(b)+1)
	}
	return b, nil
}

func checkNotUTF16(b []byte) error {
	if bytes.HasPrefix(b, []byte("\xff\xfe")) || bytes.HasPrefix(b, []byte("\xfe\xff")) {
		return domain.NewError(domain.Invalid, "the input is UTF-16; save or send it as UTF-8")
	}
	return nil
}

func validPrefix(b []byte) (n int) {
	for {
		r, size := utf8.DecodeRune(b[n:])
		if r == utf8.RuneError && size <= 1 {
			return n
		}
		n += size
	}
}

// reader walks one JSON text in place, noting whether it holds a secret.
type reader struct {
	scrubber *Scrubber
	in       []byte
	source   bytes.Buffer // the one io.Reader that the decoder does not copy
	dec      jsontext.Decoder

	// eventType is "" until it is known. Until then the keys of every rule
	// count, so sawSecret may be wrongly true but never wrongly false.
	eventType string
	sawSecret bool
}

var readers = sync.Pool{New: func() any { return new(reader) }}

func (s *Scrubber) open(b []byte) *reader {
	r := readers.Get().(*reader)
	r.scrubber, r.eventType, r.sawSecret = s, "", false
	r.in, r.source = b, *bytes.NewBuffer(b)
	r.dec.Reset(&r.source, lenient...)
	return r
}

func (r *reader) close() { readers.Put(r) }

func (r *reader) offset() int { return int(r.dec.InputOffset()) }

// readValue returns the next value, which lies inside depth arrays and objects.
func (r *reader) readValue(depth int) ([]byte, error) {
	kind := r.dec.PeekKind()
	if kind != '{' && kind != '[' {
		return r.dec.ReadValue()
	}
	if depth == domain.MaxNesting {
		return nil, errTooDeep
	}
	if _, err := r.dec.ReadToken(); err != nil {
		return nil, err
	}
	start := r.offset() - 1
	for r.more() {
		if kind == '{' {
			name, err := r.dec.ReadValue()
			if err != nil {
				return nil, err
			}
			r.sawSecret = r.sawSecret || r.scrubber.isSecret(r.eventType, name)
		}
		if _, err := r.readValue(depth + 1); err != nil {
			return nil, err
		}
	}
	_, err := r.dec.ReadToken()
	return r.in[start:r.offset():r.offset()], err
}

// more reports whether the open array or object goes on. After a syntax error
// it does, so that the next read returns the error.
func (r *reader) more() bool {
	kind := r.dec.PeekKind()
	return kind != '}' && kind != ']'
}

func (r *reader) expectEnd() error {
	if r.offset() < len(r.in) {
		return errTrailing
	}
	return nil
}

// describeDecodeError formats a decoding error for the producer, quoting none of their values.
func describeDecodeError(field string, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return domain.InvalidField(field, "the JSON ends too early; look for a missing quote, brace or bracket")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return domain.InvalidField(field, "invalid JSON at byte %d: %v", syntax.ByteOffset+1, syntax.Err)
	}
	return domain.InvalidField(field, "%v", err)
}

// unquote returns the text of a JSON string that the decoder has accepted,
// aliasing it if it has no escapes.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // only a lone surrogate fails, and becomes U+FFFD
	return text
}
