_target_: resident.Resident
name: resident
