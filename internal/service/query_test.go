package service

import (
	"reflect"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func (query[In, Out]) listTypes() []reflect.Type {
	return []reflect.Type{reflect.TypeFor[In](), reflect.TypeFor[Out]()}
}

// fillValue sets every part of v. Unless isFull, scalars stay zero, so that pointers point to zero.
func fillValue(t *testing.T, v reflect.Value, isFull bool) {
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Date(2027, 1, 2, 3, 4, 5, 123456789, time.UTC)))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillValue(t, v.Elem(), isFull)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillValue(t, v.Index(0), isFull)
	case kind == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fillValue(t, key, isFull)
		fillValue(t, value, isFull)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			assert.True(t, value.CanSet(), "%s.%s is not exported, so it does not reach the other node", v.Type(), field.Name)
			fillValue(t, value, isFull)
		}
	case !isFull || kind == reflect.Func: // a query rebuilds events.Query.Filter from data
	case kind == reflect.String:
		v.SetString("<\xff>")
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(-7)
	default:
		v.SetUint(0xff)
	}
}

func TestQueryInputsAndOutputsSurviveEncoding(t *testing.T) {
	for name, q := range queriesByName {
		for _, valueType := range q.(interface{ listTypes() []reflect.Type }).listTypes() {
			for _, isFull := range []bool{true, false} {
				sent, received := reflect.New(valueType), reflect.New(valueType)
				fillValue(t, sent.Elem(), isFull)
				assert.NoError(t, cluster.Decode(assert.Must(cluster.Encode(sent.Interface())), received.Interface()))
				assert.Equal(t, received.Interface(), sent.Interface(), name, valueType)
			}
		}
	}
}
