#include "apply/kustomize/shape.h"

#include <strings.h>

#define GVK " group:t version:t kind:t"
#define IDENTITY GVK " name:t namespace:t"
#define GENERATOR " name:t namespace:t behavior:t literals:[t files:[t envs:[t env:t options:O"

// A shape's letter, then its fields and their types: t text, b boolean, i integer, m a mapping of
// text, * anything, - not supported, a capital for another shape, and [ for a list.
static const char shapes[] =
    "K apiVersion:t kind:t metadata:* sortOptions:* resources:[t bases:[t components:[t"
    " configurations:[t namespace:t namePrefix:t nameSuffix:t commonLabels:m labels:[L"
    " commonAnnotations:m patches:[P patchesJson6902:[P patchesStrategicMerge:[t images:[I"
    " imageTags:[I replicas:[N replacements:[R configMapGenerator:[G secretGenerator:[H"
    " generatorOptions:O vars:- helmCharts:- helmGlobals:- helmChartInflationGenerator:-"
    " generators:- transformers:- validators:- crds:- openapi:- buildMetadata:-\0"
    "L pairs:m includeSelectors:b includeTemplates:b fields:[F\0"
    "F" GVK " path:t create:b\0"
    "P path:t patch:t target:S options:A\0"
    "A allowNameChange:b allowKindChange:b\0"
    "S" IDENTITY " labelSelector:t annotationSelector:t\0"
    "I name:t newName:t newTag:t digest:t tagSuffix:t\0"
    "N name:t count:i\0"
    "R path:t source:U sourceValue:t targets:[T\0"
    "U" IDENTITY " fieldPath:t options:D\0"
    "T select:S reject:[S fieldPaths:[t options:D\0"
    "D delimiter:t index:i create:b encoding:t\0"
    "G" GENERATOR "\0"
    "H" GENERATOR " type:t\0"
    "O labels:m annotations:m disableNameSuffixHash:b immutable:b\0"
    "C namePrefix:[F nameSuffix:[F namespace:[F commonLabels:[F labels:[F templateLabels:[F"
    " commonAnnotations:[F images:[F replicas:[F varReference:[F nameReference:[B\0"
    "B" GVK " fieldSpecs:[F\0";

static void check(struct build *build, struct json *value, const char *type, const char *path);

static void check_field(struct build *build, struct json *mapping, struct json *field, char shape,
                        const char *path)
{
    const char *fields = shapes;
    while (*fields != shape)
        fields += strlen(fields) + 1;
    size_t length = strlen(field->key);
    do
        fields = strchr(fields + 1, ' ');
    while (fields && (strcspn(fields + 1, ":") != length ||
                      strncasecmp(fields + 1, field->key, length) != 0));
    // A slip in a secretGenerator can turn KEY=VALUE into a field.
    bool hidden = !fields && (shape == 'H' || strchr(field->key, '='));
    path = arena_printf(&build->scratch, "%s%s%.99s", path, *path ? "." : "",
                        hidden ? "(this line's)" : field->key);
    build->place.line = field->line ? field->line : build->place.line;
    if (!fields)
        build_refuse(build, "kustomize has no field %s; check its spelling and indentation", path);
    if (strncmp(fields + 1, field->key, length) != 0) {
        const char *key = build_copy_text(build, fields + 1, length);
        if (json_member(mapping, key))
            build_refuse(build, "%s appears twice; remove one", path);
        field->key = key;
    }
    if (field->type != JSON_NULL)
        check(build, field, fields + length + 2, path);
}

static const char *find_flaw(const struct json *value, char type)
{
    switch (type) {
    case '*':
    case '-':
        return NULL;
    case 't':
        return value->type == JSON_STRING ? NULL : "text; quote it";
    case 'b':
        return value->type == JSON_BOOL ? NULL : "true or false";
    case 'i':
        return json_get_int(value, "", INT64_MIN) != INT64_MIN ? NULL : "a whole number";
    case '[':
        return value->type == JSON_ARRAY ? NULL : "a list";
    default:
        return value->type == JSON_OBJECT ? NULL : "a mapping";
    }
}

static void check(struct build *build, struct json *value, const char *type, const char *path)
{
    build->place.line = value->line ? value->line : build->place.line;
    const char *flaw = find_flaw(value, *type);
    if (flaw)
        build_refuse(build, "%s must be %s", str_or(path, "the document"), flaw);
    if (*type == 't' && strlen(value->text) != value->length)
        build_refuse(build, "%s holds a NUL; put such data in a file", path);
    if (*type == '-' && value->length)
        build_refuse(build,
                     "the field %s is not supported; apply the output of `kubectl kustomize` "
                     "instead",
                     path);
    JSON_FOREACH (child, value) {
        if (*type == '[')
            check(build, child, type + 1, path);
        else if (*type == 'm' && child->type != JSON_NULL)
            check(build, child, "t", arena_printf(&build->scratch, "%s.%.99s", path, child->key));
        else if (*type >= 'A' && *type <= 'Z')
            check_field(build, value, child, *type, path);
    }
}

void shape_check(struct build *build, struct json *mapping, enum shape shape)
{
    check(build, mapping, (const char[]){(char)shape, '\0'}, "");
    arena_free(&build->scratch);
}
