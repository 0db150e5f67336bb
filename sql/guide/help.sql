-- Checks and help
-- Needs: nothing

-- One row per public function and macro. With `search`, just those that have each of its words in their
-- name, description or columns, and first those that have it in their name.
-- - name VARCHAR, signature VARCHAR: how to call it.
-- - description VARCHAR: what it gives.
-- - example VARCHAR: a statement to start from.
-- - columns STRUCT[]: each of its columns, with its type and meaning.
-- Example: FROM tt.help('cache hit')
CREATE MACRO tt.main.help(search := NULL) AS TABLE
SELECT
    name, signature, description, example,
    flatten(list_transform(string_split(columns, chr(10))[:-2], lambda line: list_transform(string_split(split_part(line, chr(9), 1), ', '),
        lambda entry: {name: split_part(entry, ' ', 1), type: split_part(entry, ' ', 2), meaning: split_part(line, chr(9), 2)}))) AS columns
FROM (SELECT *, row_number() OVER () AS place, lower(trim(coalesce(search::VARCHAR, ''))) AS wanted FROM _tt_help()) AS h
WHERE list_bool_and(list_transform(string_split(wanted, ' '), lambda word: contains(lower(concat_ws(' ', signature, description, h.columns)), word)))
ORDER BY contains(name, wanted) DESC, place ASC;
