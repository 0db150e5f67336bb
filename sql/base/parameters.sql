-- Parameters
-- Needs: nothing
--
-- These rules hold in every file:
--   A file calls only the files that it names, which lie in its own layer or a lower one. From the
--     lowest, the layers are base, inputs, model, analyses, pictures and guide.
--   CTE names start with _tt_, since a macro's CTE hides a user's table of the same name. One that
--     is passed as a trace ends with its form: _ops, _routing or _counts.
--   A column that is named like a parameter is qualified, or the parameter replaces it.
--   Every sort key has ASC or DESC, since users can change the default.
--   A scan under a window is MATERIALIZED: DuckDB 2.0 may make a self-join of it, and scan twice.

-- True, or an error. The subquery is bound but never planned, so this costs nothing as the query
-- runs, and fails even on empty input, where an error() in WHERE would never fire.
CREATE MACRO tt.main._require(holds, message) AS
typeof((FROM query(CASE WHEN holds THEN 'SELECT 1' ELSE error(message) END))) = 'INTEGER';

-- One value or a list of them, as a list of texts.
CREATE MACRO tt.main._list(value) AS
coalesce(TRY_CAST(value AS VARCHAR[]), [value::VARCHAR]);

-- True, or an error if `runs` is more than one.
CREATE MACRO tt.main._is_one_run(runs, parameter) AS
CASE WHEN runs <= 1 THEN true ELSE error(parameter || ' holds several runs; name just one, or join them with tt.pool') END;

-- The error for a prompt that is needed by the token.
CREATE MACRO tt.main._needs_text(name) AS
error(format('"{}" keeps only sums of its prompts, and this needs each token''s experts. '
    || 'Record with --text, or count what was generated, with passes := [''decode'']', name));

-- The pass kinds that `passes` lists, and all of them for NULL.
CREATE MACRO tt.main._kinds(passes) AS
if(passes IS NULL, ['warmup', 'prompt', 'decode', 'rejected'], tt.main._list(passes));

-- Whether a macro that shows every kind by default shows this one.
CREATE MACRO tt.main._is_shown(passes, kind) AS
passes IS NULL OR list_contains(tt.main._list(passes), kind);

-- Whether a macro that counts takes this kind: by default decoding, or the prompt of a run without.
CREATE MACRO tt.main._is_counted(passes, kind, has_decode) AS
if(passes IS NULL, kind = if(has_decode, 'decode', 'prompt'), list_contains(tt.main._list(passes), kind));

-- One row from a hash table. A scan that is joined to it has no order to keep, so DuckDB 2.0 uses
-- all threads to materialize it.
CREATE MACRO tt.main._in_any_order() AS TABLE
SELECT DISTINCT range AS _tt_any_order FROM range(1);

-- One size in bytes, which may have a unit. NULL stays NULL.
CREATE MACRO tt.main._size(value, parameter) AS
if(value IS NULL, NULL, _tt_amounts([coalesce(value::VARCHAR, '0')], parameter)[1]);

-- The rows of a call that `query` is given as text, which is planned only if its input was given.
CREATE MACRO tt.main._if_given(value, call) AS TABLE
FROM query(if(value IS NULL, 'SELECT NULL AS run WHERE false', 'FROM ' || call));
