-- Checks and help
-- Needs: nothing


-- One row per public function and macro.
-- - name, signature: how to call it.
-- - description: what it gives.
-- - example: a statement to start from.
-- Example: FROM tt.help() WHERE name LIKE '%expert%'
CREATE MACRO tt.main.help() AS TABLE
SELECT name, signature, description, example FROM _tt_help();
