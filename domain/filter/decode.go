package filter

import (
	"bytes"
	"encoding/json/jsontext"
	"strconv"
	"sync"

	"cel.dev/cel-go/common/types"
)

// dataDecoder turns JSON into the Go values that CEL reads. It is several times
// faster than encoding/json, and gives the same values but for numbers.
type dataDecoder struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
	// text is a copy of the input, which the strings without escapes share.
	text               string
	keepsLargeIntegers bool
	err                error
}

var (
	dataDecoders = sync.Pool{New: func() any { return new(dataDecoder) }}
	lenient      = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
)

// decodeData returns nil if data, which must be valid UTF-8, is not JSON.
func decodeData(data []byte, keepsLargeIntegers bool) any {
	d := dataDecoders.Get().(*dataDecoder)
	d.input, d.text, d.keepsLargeIntegers, d.err = *bytes.NewBuffer(data), string(data), keepsLargeIntegers, nil
	d.decoder.Reset(&d.input, lenient...)
	value := d.readValue()
	if d.err != nil {
		value = nil
	}
	d.input, d.text = bytes.Buffer{}, ""
	d.decoder.Reset(&d.input)
	dataDecoders.Put(d)
	return value
}

func (d *dataDecoder) readValue() any {
	switch kind := d.decoder.PeekKind(); kind {
	case '{':
		object := map[string]any{}
		for d.skipToken(); d.hasMore('}'); {
			name := d.readString()
			object[name] = d.readValue()
		}
		d.skipToken()
		return object
	case '[':
		list := []any{}
		for d.skipToken(); d.hasMore(']'); {
			list = append(list, d.readValue())
		}
		d.skipToken()
		return list
	case '"':
		return d.readString()
	case '0':
		return d.readNumber()
	case 't', 'f':
		d.skipToken()
		return kind == 't'
	}
	d.skipToken()
	return nil
}

func (d *dataDecoder) hasMore(end jsontext.Kind) bool {
	return d.err == nil && d.decoder.PeekKind() != end
}

func (d *dataDecoder) skipToken() {
	if d.err == nil {
		_, d.err = d.decoder.ReadToken()
	}
}

// readLiteral returns the next value's bytes, and the same as a part of d.text.
func (d *dataDecoder) readLiteral() (raw []byte, text string) {
	if d.err == nil {
		raw, d.err = d.decoder.ReadValue()
	}
	end := int(d.decoder.InputOffset())
	return raw, d.text[end-len(raw) : end]
}

func (d *dataDecoder) readString() string {
	raw, text := d.readLiteral()
	if d.err == nil && bytes.IndexByte(raw, '\\') < 0 {
		return text[1 : len(text)-1]
	}
	unquoted, _ := jsontext.AppendUnquote(nil, raw) // a lone surrogate becomes U+FFFD
	return string(unquoted)
}

// readNumber keeps integers as integers, so that ids above 2^53 stay distinct.
func (d *dataDecoder) readNumber() any {
	raw, text := d.readLiteral()
	isInteger := !bytes.ContainsAny(raw, ".eE")
	if isInteger {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n
		}
	}
	f, _ := strconv.ParseFloat(text, 64) // infinite if out of range
	if isInteger && d.keepsLargeIntegers {
		return largeInteger{types.Double(f), text}
	}
	return f
}
