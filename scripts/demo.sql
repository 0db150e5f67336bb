SET VARIABLE trace = 'sample/granite.bin.zst';
SET VARIABLE model = 'sample/granite.memory-map.json';

.print "The hottest experts of a run of granite-3.1-1b-a400m:"
SELECT layer_id, expert_id, token_count, round(token_share, 2) AS token_share
FROM tt.expert_hotness(getvariable('trace'))
ORDER BY token_count DESC, layer_id, expert_id
LIMIT 10;

.print "Its hottest 100 MiB regions of the model's file:"
SELECT offset_start, format_bytes(bytes_read::BIGINT) AS read, round(share, 3) AS share, round(cumulative_share, 3) AS so_far
FROM tt.hot_regions(getvariable('trace'), getvariable('model'))
LIMIT 10;

COPY (FROM tt.report(getvariable('trace'), getvariable('model'))) TO 'build/report.html' (FORMAT blob);
.print "Open build/report.html for the whole report."
